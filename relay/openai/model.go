package openai

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"gaiad/internal/fault"
	"gaiad/internal/slot"
)

// latestTag is what Ollama's clients add to a model's name.
const latestTag = ":latest"

func plainName(model string) string { return slot.Name(strings.TrimSuffix(model, latestTag)) }

// chooseModel settles which model serves the request, and makes the body say so.
func (x *exchange) chooseModel() error {
	asked := strings.TrimSuffix(x.upload.model, latestTag)
	chosen := x.prefs.Resolve(asked)
	if chosen == asked {
		needed, err := x.needsDefault(asked)
		if err != nil {
			return err
		}
		if needed {
			chosen = x.prefs.Resolve(x.prefs.Default)
		}
	}
	x.model = strings.TrimSuffix(chosen, latestTag)
	if chosen != asked {
		if err := x.upload.setModel(chosen); err != nil {
			return err
		}
	}
	if x.model == "" && x.target.purpose != counting { // llama-server's clients count without one
		return &refusal{param: "model", cause: fault.New(http.StatusBadRequest, `the request names no "model"`).
			Fix("name one of GET /v1/models, or choose one for such requests with `gaiad openai default MODEL`")}
	}
	x.progress.model.Store(new(x.model))
	return nil
}

// needsDefault is for text only, since a chat model can neither embed nor draw. In doubt, a name stays as it is.
func (x *exchange) needsDefault(asked string) (bool, error) {
	switch {
	case x.prefs.Default == "" || x.target.purpose == inference:
		return false, nil
	case asked == "":
		return true, nil
	case x.target.purpose == listing:
		return x.lastListLacks(asked), nil
	}
	server, err := x.findServer()
	return err == nil && server.lacks(x.life, asked), err
}

// preparingHost is a Host that can download a model before its request takes the slot.
type preparingHost interface {
	Prepare(ctx context.Context, model, key string) (string, error)
}

// awaitDownload waits for a model that GAIA's Lemonade lacks.
func (x *exchange) awaitDownload() error {
	host, prepares := x.handler.options.Host.(preparingHost)
	if !prepares || x.target.purpose == counting {
		return nil
	}
	server, err := x.findServer()
	if err != nil || server.External || !server.lacks(x.life, x.model) {
		return err
	}
	_, err = host.Prepare(x.waiting, x.model, x.claim.key)
	if status := fault.Status(err); status == http.StatusNotFound || status == http.StatusConflict {
		return &refusal{code: "model_not_found", param: "model", cause: fault.New(http.StatusNotFound, "%w", err)}
	}
	return cmp.Or(context.Cause(x.waiting), err)
}

// lacks is false if the server gave no list.
func (s *server) lacks(ctx context.Context, model string) bool {
	if _, listed := s.recipeOf(model); listed {
		return false
	}
	s.relist(ctx)
	_, listed := s.recipeOf(model)
	return !listed && s.recipes.Load() != nil
}
