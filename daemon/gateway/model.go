package gateway

import (
	"cmp"
	"errors"
	"net/http"
	"slices"

	"gaiad/client"
	"gaiad/daemon/gateway/dialect"
	"gaiad/daemon/models"
	"gaiad/internal/fault"
	"gaiad/internal/modelid"
	"gaiad/internal/modelserver"
)

// latestTag is what Ollama's clients add to a model's name.
const latestTag = ":latest"

const cloudRecipe = "cloud"

// answer has the first of the request's models that is up do its work. It moves on only before any of an answer has been passed on.
func (x *exchange) answer(work func() error) error {
	if x.target.purpose == loading { // whose caller sees to the download
		x.model = cmp.Or(x.upload.scanned.Value("model_name"), x.upload.model, "unnamed")
		return work()
	}
	x.progress.model.Store(new(modelid.Bare(x.upload.model)))
	if x.caller.Watches && !x.gateway.Models.Awake() && !models.IsElsewhere(x.gateway.Paths, x.upload.model) {
		x.reply.sendWait(client.Progress{Stage: client.Starting})
	}
	wanted := x.wanted()
	names, err := x.gateway.Models.Candidates(x.waiting, wanted)
	if err != nil {
		if err := x.explainChoice(err); err != nil {
			return err
		}
		return work()
	}
	conversation := x.preferLastModel(names)
	for i, name := range names {
		wanted.Hurried = i < len(names)-1
		x.fallsBack.Store(wanted.Hurried)
		err = x.chooseModel(name, wanted, len(names) > 1)
		if err == nil {
			err = work()
		}
		if err == nil && conversation != nil {
			x.gateway.lastModels.remember(conversation[len(conversation)-1].Hash, name)
		}
		if !wanted.Hurried || x.answered || x.waiting.Err() != nil || !blamesServer(err) {
			break
		}
		x.gateway.Events.Routine("model.passed", name, "%s did not answer %s, so %s is asked: %v", name, x.caller.Name, names[i+1], err)
		x.turn, x.follower, x.size = nil, nil, size{}
		x.moveTo(nil)
	}
	return err
}

// blamesServer reports a failure that another server may not have.
func blamesServer(err error) bool {
	status := fault.Status(err)
	return err != nil && (status >= http.StatusInternalServerError ||
		slices.Contains([]int{http.StatusForbidden, http.StatusNotFound, http.StatusConflict, http.StatusTooManyRequests}, status))
}

// preferLastModel puts first the model that answered this conversation's last turn, as that has its prompt cached.
func (x *exchange) preferLastModel(names []string) (conversation []dialect.Link) {
	if len(names) == 1 || x.chat == nil {
		return nil
	}
	asked := *x.chat
	asked.Model = x.caller.Holder + " " + x.upload.model
	conversation = asked.Chain()
	last, _ := x.gateway.lastModels.recall(conversation[:len(conversation)-1]) // the same question again is a new conversation
	if i := slices.Index(names, last); i > 0 {
		copy(names[1:], names[:i])
		names[0] = last
	}
	return conversation
}

// chooseModel waits for any download, and makes the body name the model. ofSeveral has the reply name it too.
func (x *exchange) chooseModel(name string, wanted models.Wanted, ofSeveral bool) error {
	choice, err := x.gateway.Models.Choose(x.waiting, name, wanted)
	if err != nil {
		return x.explainChoice(err)
	}
	x.model, x.recipe = choice.ID, choice.Recipe
	x.moveTo(choice.Remote)
	x.progress.model.Store(new(choice.Name()))
	if x.chat != nil {
		x.chat.Model = choice.ID
		if ofSeveral || choice.Remote != nil {
			x.chat.AnsweredBy = choice.Name()
		}
		return nil
	}
	if choice.ID != x.upload.model {
		err = x.upload.setModel(choice.ID)
	}
	if err == nil && x.upload.raw("id_slot") != "" && !x.caller.Native {
		err = x.upload.set("id_slot", "-1") // any seat
	}
	return err
}

// moveTo makes the request one of an added server's, which is no use of the main one, or with nil the main one's again.
func (x *exchange) moveTo(remote *models.Remote) {
	if x.remote != nil {
		x.gateway.elsewhere.Add(-1)
	}
	x.remote, x.broker = remote, x.gateway.Broker
	if remote != nil {
		x.gateway.elsewhere.Add(1)
		x.recipe, x.broker = "", remote.Broker
	}
}

// modelName is the model as the caller knows it.
func (x *exchange) modelName() string {
	return models.Choice{Model: modelserver.Model{ID: x.model}, Remote: x.remote}.Name()
}

func (x *exchange) wanted() models.Wanted {
	wanted := models.Wanted{
		Name: x.upload.model, Fallback: x.caller.Fallback, For: x.caller.Name,
		Allowed: x.caller.Allowed, NoDownload: x.target.purpose == counting,
	}
	if x.target.purpose == inference { // a chat model can neither embed nor draw
		wanted.Fallback = models.NoFallback
	}
	return wanted
}

// explainChoice is nil where the server had better judge the request as it came.
func (x *exchange) explainChoice(err error) error {
	unnamed, status := errors.Is(err, models.ErrNoName), fault.Status(err)
	switch {
	case unnamed && x.target.purpose == counting && x.chat == nil: // llama-server's clients count without a model
		return nil
	case x.caller.Native && (unnamed || status == http.StatusNotFound) && !x.fallsBack.Load():
		x.model = cmp.Or(x.upload.model, "unnamed")
		return nil
	case unnamed:
		return &refusal{param: "model", cause: err}
	case isOnPort(x) && (status == http.StatusNotFound || status == http.StatusConflict):
		return &refusal{code: "model_not_found", param: "model", cause: fault.New(http.StatusNotFound, "%w", err)}
	}
	return err
}
