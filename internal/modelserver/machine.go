package modelserver

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"

	"gaiad/internal/hardware"
	"gaiad/internal/loopback"
	"gaiad/internal/modelid"
)

// LoadOptions are what Lemonade loads a model with. It saves them for each model.
type LoadOptions struct {
	ContextSize int    `json:"ctx_size,omitempty"`
	Args        string `json:"llamacpp_args,omitempty"`
	Backend     string `json:"llamacpp_backend,omitempty"`
}

// Machine describes the server's computer.
func (e Endpoint) Machine(ctx context.Context) (machine hardware.Machine, err error) {
	err = e.Call(ctx, http.MethodGet, "/system-info", nil, &machine)
	if address, invalid := url.Parse(e.BaseURL); invalid == nil && loopback.IsHost(address.Host) {
		machine.Host = hardware.ReadHost()
	}
	return machine, err
}

// FreeFor is the memory that a model could take now, counting what it holds already.
func (h Health) FreeFor(machine hardware.Machine, model modelid.Model) hardware.Free {
	free := machine.Free(model)
	if loaded, found := h.Find(model.ID); found {
		return free.Plus(model.Need(loaded.Options.ContextSize))
	}
	return free
}

// ChangeOptions merges changes into those that Lemonade has saved for a model. A null removes an option.
func (e Endpoint) ChangeOptions(ctx context.Context, model string, changes map[string]json.RawMessage) error {
	if len(changes) == 0 {
		return nil
	}
	err := e.Call(ctx, http.MethodPost, "/models/"+url.PathEscape(model)+"/options", changes, nil)
	if err != nil && RefusalStatus(err) != http.StatusNotFound { // an older Lemonade lacks the route
		return fmt.Errorf("cannot save the options of %s: %w", model, err)
	}
	return nil
}
