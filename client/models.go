package client

import (
	"context"
	"net/http"
	"strconv"
)

// Model is one that the model server knows.
type Model struct {
	ID         string   `json:"id"`
	Labels     []string `json:"labels"`
	Recipe     string   `json:"recipe,omitempty"` // the backend that runs it, or cloud
	SizeBytes  int64    `json:"size_bytes,omitempty"`
	Downloaded bool     `json:"downloaded"`
	Loaded     bool     `json:"loaded"` // only a Lemonade says
	Kept       bool     `json:"kept"`   // against the idle rules
}

// Models lists models in the server's order.
type Models struct {
	Models []Model `json:"models"`
}

// LoadRequest asks for a model to be loaded.
type LoadRequest struct {
	Model       string `json:"model"`
	Keep        bool   `json:"keep,omitempty"`     // suspend the idle rules until it is unloaded
	ContextSize int    `json:"ctx_size,omitempty"` // 0 leaves a loaded model as it is
}

// UnloadRequest asks for a model to be unloaded.
type UnloadRequest struct {
	Model string `json:"model,omitempty"` // empty for all
}

// ModelsReleased is the outcome of an UnloadRequest.
type ModelsReleased struct {
	Unloaded []string `json:"unloaded"`
	Released []string `json:"released"` // those that are no longer kept
}

// Models lists the downloaded models, or with all set, those that can be pulled too. It starts Lemonade if need be.
func (c *Client) Models(ctx context.Context, all bool) (Models, error) {
	return call[Models](ctx, c, http.MethodGet, hostV1+"/models?all="+strconv.FormatBool(all), nil)
}

// LoadModel waits for the model slot, and loads a model.
func (c *Client) LoadModel(ctx context.Context, request LoadRequest) (Model, error) {
	return call[Model](ctx, c, http.MethodPost, hostV1+"/models/load", request)
}

// ReleaseModels stops keeping one model or all, waits for the model slot, and unloads them.
func (c *Client) ReleaseModels(ctx context.Context, request UnloadRequest) (ModelsReleased, error) {
	return call[ModelsReleased](ctx, c, http.MethodPost, hostV1+"/models/unload", request)
}
