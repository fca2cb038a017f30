package gateway

import (
	"cmp"
	"errors"
	"net/http"
	"strings"

	"gaiad/client"
	"gaiad/daemon/models"
	"gaiad/internal/fault"
	"gaiad/internal/modelid"
)

// latestTag is what Ollama's clients add to a model's name.
const latestTag = ":latest"

const cloudRecipe = "cloud"

// chooseModel settles which model serves the request, waits for any download, and makes the body name it.
func (x *exchange) chooseModel() error {
	if x.target.purpose == loading { // whose caller sees to the download
		x.model = cmp.Or(x.upload.scanned.Value("model_name"), x.upload.model, "unnamed")
		return nil
	}
	x.progress.model.Store(new(modelid.Bare(x.upload.model)))
	if x.caller.Watches && !x.gateway.Models.Awake() {
		x.reply.sendWait(client.Progress{Stage: client.Starting})
	}
	model, err := x.gateway.Models.Prepare(x.waiting, x.wanted())
	if err != nil {
		return x.explainChoice(err)
	}
	x.model, x.recipe = model.ID, model.Recipe
	x.progress.model.Store(&model.ID)
	if x.chat != nil {
		x.chat.Model = model.ID
		return nil
	}
	if model.ID != x.upload.model {
		err = x.upload.setModel(model.ID)
	}
	if err == nil && x.upload.raw("id_slot") != "" && !x.caller.Native {
		err = x.upload.set("id_slot", "-1") // any seat
	}
	return err
}

func (x *exchange) wanted() models.Wanted {
	wanted := models.Wanted{
		Name: x.upload.model, Fallback: x.caller.Fallback, For: x.caller.Name, Allowed: x.caller.Allowed, NoDownload: x.target.purpose == counting,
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
	case x.caller.Native && (unnamed || status == http.StatusNotFound):
		x.model = cmp.Or(x.upload.model, "unnamed")
		return nil
	case unnamed:
		return &refusal{param: "model", cause: err}
	case isOnPort(x) && (status == http.StatusNotFound || status == http.StatusConflict):
		return &refusal{code: "model_not_found", param: "model", cause: fault.New(http.StatusNotFound, "%w", err)}
	}
	return err
}

// chooseListedModel is chooseModel for a request that is to wake nothing, and so goes by what the server last listed.
func (x *exchange) chooseListedModel() error {
	prefs, _ := x.gateway.Models.Prefs() // without them, a name is still itself
	asked := strings.TrimSuffix(x.upload.model, latestTag)
	x.model = prefs.Resolve(asked)
	if x.model == asked && prefs.Default != "" && (asked == "" || x.lastListLacks(asked)) {
		x.model = prefs.Resolve(prefs.Default)
	}
	if x.model == "" {
		return &refusal{param: "model", cause: models.ErrNoName}
	}
	return nil
}
