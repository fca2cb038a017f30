package setup

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"gaiad/internal/modelserver"
)

const (
	proofTimeout = 15 * time.Minute // Lemonade gives a load ten
	minContext   = 32768
)

var errStuck = fmt.Errorf("it gave no answer in %s", proofTimeout)

// prove loads a model and has it do a small piece of its job.
func (s *session) prove(ctx context.Context, m model) error {
	release, err := s.holdSlot(ctx, m.id)
	if err != nil {
		return err
	}
	defer release()
	ctx, cancel := context.WithTimeoutCause(ctx, proofTimeout, errStuck)
	defer cancel()
	for range 3 {
		var server modelserver.Endpoint
		if server, err = s.server(ctx); err == nil {
			err = infer(ctx, server, m)
		}
		if refusal, ok := errors.AsType[*modelserver.Error](err); !ok || refusal.Type != "model_not_loaded" {
			break // or else another caller swapped the model out before it could serve
		}
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func infer(ctx context.Context, server modelserver.Endpoint, m model) error {
	if m.job == jobChat {
		if err := loadForChat(ctx, server, m.id); err != nil {
			return err
		}
		// A model that thinks first may use every token for that, so a finished answer is proof enough.
		question := []modelserver.Message{{Role: "user", Content: "Say hello."}}
		return server.Chat(ctx, modelserver.ChatRequest{Model: m.id, Messages: question, MaxTokens: 16}, func(string) {})
	}

	var reply struct {
		Data []struct {
			Vector []float64 `json:"embedding"`
			Image  string    `json:"b64_json"`
		} `json:"data"`
	}
	request := struct {
		Model  string `json:"model"`
		Input  string `json:"input,omitempty"`
		Prompt string `json:"prompt,omitempty"`
		Size   string `json:"size,omitempty"`
		Steps  int    `json:"steps,omitempty"`
	}{Model: m.id}
	path := "/embeddings"
	if m.job == jobImage {
		path, request.Prompt, request.Size, request.Steps = "/images/generations", "a lemon", "256x256", 1
	} else {
		request.Input = "hello"
	}
	err := server.Call(ctx, http.MethodPost, path, request, &reply)
	if err == nil && (len(reply.Data) == 0 || len(reply.Data[0].Vector)+len(reply.Data[0].Image) == 0) {
		err = errors.New("its answer was empty")
	}
	return err
}

// loadForChat asks for the context that GAIA's agents need. A loaded model is left alone, since
// another size would restart it, and so is a server that is not ours to size.
func loadForChat(ctx context.Context, server modelserver.Endpoint, id string) error {
	if server.External {
		return nil
	}
	type loadRequest struct {
		Model   string `json:"model_name"`
		Context int    `json:"ctx_size"`
	}
	var health struct {
		Loaded []loadRequest `json:"all_models_loaded"`
	}
	err := server.Call(ctx, http.MethodGet, "/health", nil, &health)
	if err != nil || slices.ContainsFunc(health.Loaded, func(l loadRequest) bool { return modelserver.Model{ID: l.Model}.Is(id) }) {
		return err
	}
	return server.Call(ctx, http.MethodPost, "/load", loadRequest{id, minContext}, nil)
}

// failureKind sorts a failed proof as GAIA's apps do.
func failureKind(err error) string {
	words := strings.ToLower(err.Error())
	switch {
	case errors.Is(err, errStuck):
		return "stuck"
	case strings.Contains(words, "memory"), strings.Contains(words, "alloc"):
		return "memory"
	}
	return "broken"
}
