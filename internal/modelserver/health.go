package modelserver

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"

	"gaiad/internal/modelid"
)

// Health is Lemonade's account of itself. Other servers leave it empty, or lack the route.
type Health struct {
	Version string        `json:"version"`
	Latest  string        `json:"model_loaded"`
	Loaded  []LoadedModel `json:"all_models_loaded"`
}

// LoadedModel is a model in memory.
type LoadedModel struct {
	Name       string          `json:"model_name"`
	Type       string          `json:"type"`
	Device     string          `json:"device"`
	PID        int             `json:"pid"`
	Busy       bool            `json:"is_busy"`
	Streaming  bool            `json:"is_streaming"`
	Options    LoadOptions     `json:"recipe_options"`
	Recipe     string          `json:"recipe"`
	Checkpoint string          `json:"checkpoint"`
	MaxContext int             `json:"max_context_window"`
	LastUse    json.RawMessage `json:"last_use"` // has no fixed epoch, so it is only compared
}

// Health blocks while Lemonade stops a model, which may have to finish an answer first.
func (e Endpoint) Health(ctx context.Context) (health Health, err error) {
	var body json.RawMessage
	if err := e.Call(ctx, http.MethodGet, "/health", nil, &body); err != nil {
		return health, err
	}
	_ = json.Unmarshal(body, &health) // any JSON passes; keep whichever fields fit
	for i, model := range health.Loaded {
		health.Loaded[i].MaxContext = e.trainedContext(model.MaxContext, model.Checkpoint)
	}
	return health, nil
}

// OllamaLoaded lists the models that Ollama has in memory. Most other servers refuse it.
func (e Endpoint) OllamaLoaded(ctx context.Context) (loaded []LoadedModel, err error) {
	var reply struct {
		Models []struct {
			Name    string `json:"name"`
			Context int    `json:"context_length"`
		} `json:"models"`
	}
	e.BaseURL = strings.TrimSuffix(e.BaseURL, "/v1")
	err = e.Call(ctx, http.MethodGet, "/api/ps", nil, &reply)
	for _, model := range reply.Models {
		loaded = append(loaded, LoadedModel{Name: model.Name, Options: LoadOptions{ContextSize: model.Context}})
	}
	return loaded, err
}

// Has reports whether a model is loaded.
func (h Health) Has(name string) bool {
	_, found := h.Find(name)
	return found
}

// Find returns a loaded model.
func (h Health) Find(name string) (LoadedModel, bool) {
	return modelid.Find(h.Loaded, name, func(m LoadedModel) string { return m.Name })
}

// LoadRequest is the body of Lemonade's load and unload.
type LoadRequest struct {
	Model       string `json:"model_name"`
	ContextSize int    `json:"ctx_size,omitempty"` // 0 for the server's own
}

// Load returns once the model is ready. Lemonade finishes a load even if its caller leaves.
func (e Endpoint) Load(ctx context.Context, request LoadRequest) error {
	return e.Call(ctx, http.MethodPost, "/load", request, nil)
}

// Unload waits for the model's requests to end. The error has status 404 if it was not loaded.
func (e Endpoint) Unload(ctx context.Context, model string) error {
	return e.Call(ctx, http.MethodPost, "/unload", LoadRequest{Model: model}, nil)
}

// UsableContext is the context that a request gets, or 0 if that is unknown. Lemonade reports the size that
// was asked for, but llama-server gives a request no more than the model was trained on.
func UsableContext(recipe string, asked, trained int) int {
	if recipe == "llamacpp" && trained > 0 {
		asked = min(asked, trained)
	}
	return max(asked, 0)
}
