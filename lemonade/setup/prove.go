package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"gaiad/internal/home"
	"gaiad/internal/modelserver"
)

const (
	proofTimeout = 15 * time.Minute // Lemonade gives a load ten
)

var errStuck = fmt.Errorf("it gave no answer in %s", proofTimeout)

// prove loads a model and has it do a small piece of its job.
func (s *session) prove(ctx context.Context, m model) error {
	runner := modelserver.Runner{
		Paths: s.paths, Hold: s.holdSlot,
		Wake: func(ctx context.Context, _ bool) (modelserver.Endpoint, error) { return s.server(ctx) },
	}
	return runner.Run(ctx, m.id, func(server modelserver.Endpoint, _ string) error {
		ctx, cancel := context.WithTimeoutCause(ctx, proofTimeout, errStuck)
		defer cancel()
		if err := infer(ctx, s.paths, server, m); err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		return nil
	})
}

func infer(ctx context.Context, paths home.Paths, server modelserver.Endpoint, m model) error {
	if m.job == jobChat {
		if err := loadForChat(ctx, paths, server, m.id); err != nil {
			return err
		}
		// A model that thinks first may use every token for that, so a finished answer is proof enough.
		question := []modelserver.Message{{Role: "user", Content: "Say hello."}}
		_, err := server.Chat(ctx, modelserver.ChatRequest{Model: m.id, Messages: question, MaxTokens: 16}, nil)
		if errors.Is(err, modelserver.ErrNoAnswer) {
			return nil
		}
		return err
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
func loadForChat(ctx context.Context, paths home.Paths, server modelserver.Endpoint, id string) error {
	if server.External {
		return nil
	}
	health, err := server.Health(ctx)
	if err != nil || health.Has(id) {
		return err
	}
	return server.LoadWithOptions(ctx, paths, id, 0)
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
