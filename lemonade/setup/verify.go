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
	"gaiad/internal/setupplan"
)

const testLimit = 15 * time.Minute // Lemonade gives a load ten

var errStuck = errors.New("it gave no answer")

// loadError marks a test that failed before the model was in memory.
type loadError struct{ error }

func (e loadError) Unwrap() error { return e.error }

func (r *run) verify(ctx context.Context) error {
	r.console.Event("test", setupplan.TestEvent{Job: setupplan.JobServer, Subject: "Lemonade", State: "passed"}) // it has answered the survey
	if r.SkipModels {
		for _, m := range r.plan.Models {
			r.console.Event("test", setupplan.TestEvent{Job: m.Job, Subject: m.ID, State: "skipped"})
		}
		return r.saveProfile("")
	}
	r.equipFlagship(ctx) // first, since Lemonade unloads every model when one fails to load
	var failed []error
	for _, m := range r.plan.Models {
		err := r.report(ctx, m.Job, m.ID, func() error { return r.testModel(ctx, m) })
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err != nil {
			failed = append(failed, fmt.Errorf("%s does not work: %w", m.ID, err))
		}
	}
	if len(failed) > 0 {
		return fmt.Errorf("%w; the model server's log has the details", errors.Join(failed...))
	}
	if r.plan.Chat != "" {
		r.console.Say("Chat model: %s", r.plan.Chat)
	}
	if err := r.saveProfile(r.plan.Chat); err != nil {
		return err
	}
	return r.testFlagship(ctx)
}

// report runs a test between its two events. One that is cancelled has no outcome.
func (r *run) report(ctx context.Context, job setupplan.Job, subject string, test func() error) error {
	event, began := setupplan.TestEvent{Job: job, Subject: subject, State: "running"}, time.Now()
	r.console.Event("test", event)
	err := test()
	event.State, event.Seconds = "passed", time.Since(began).Seconds()
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err == nil:
		r.console.Say("%s works (%.1f s)", subject, event.Seconds)
	default:
		event.State, event.Error, event.Kind, event.Cause = "failed", err.Error(), failureKind(err), failureCause(err)
		if job == setupplan.JobAgent {
			event.Kind = "agent"
		}
		r.console.Say("❌ %s does not work", subject)
	}
	r.console.Event("test", event)
	return err
}

// testModel loads a model and has it do a small piece of its job. One for speech or voice is only loaded.
func (s *session) testModel(ctx context.Context, m setupplan.Model) error {
	runner := modelserver.Runner{
		Paths: s.paths, Hold: s.holdSlot,
		Wake: func(ctx context.Context, _ bool) (modelserver.Endpoint, error) { return s.server(ctx) },
	}
	return runner.Run(ctx, m.ID, func(server modelserver.Endpoint, _ string) error {
		ctx, cancel := context.WithTimeoutCause(ctx, testLimit, fmt.Errorf("%w in %s", errStuck, testLimit))
		defer cancel()
		if err := infer(ctx, s.paths, server, m); err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		return nil
	})
}

func infer(ctx context.Context, paths home.Paths, server modelserver.Endpoint, m setupplan.Model) error {
	switch m.Job {
	case setupplan.JobSpeech, setupplan.JobVoice:
		return load(ctx, paths, server, m.ID)
	case setupplan.JobChat, setupplan.JobVision:
		if !server.External { // which loads on demand, if it loads at all
			if err := load(ctx, paths, server, m.ID); err != nil {
				return err
			}
		}
		// A model that thinks first may use every token for that, so a finished answer is enough.
		question := []modelserver.Message{{Role: "user", Content: "Say hello."}}
		_, err := server.Chat(ctx, modelserver.ChatRequest{Model: m.ID, Messages: question, MaxTokens: 16}, nil)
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
	}{Model: m.ID}
	path := "/embeddings"
	if m.Job == setupplan.JobImage {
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

// load leaves a loaded model alone, since another size would restart it.
func load(ctx context.Context, paths home.Paths, server modelserver.Endpoint, id string) error {
	health, err := server.Health(ctx)
	if err != nil || health.Has(id) {
		return err
	}
	if err := server.LoadWithOptions(ctx, paths, id, 0); err != nil {
		return loadError{err}
	}
	return nil
}

// failureKind sorts a failed test as GAIA's init does.
func failureKind(err error) string {
	if cause := failureCause(err); cause == "stuck" || cause == "memory" {
		return cause
	}
	return "broken"
}

// failureCause sorts it as GAIA's setup screens do. On verify they offer to download the model again.
func failureCause(err error) string {
	words := strings.ToLower(err.Error())
	_, notLoaded := errors.AsType[loadError](err)
	refusal, refused := errors.AsType[*modelserver.Error](err)
	switch {
	case errors.Is(err, errStuck):
		return "stuck"
	case strings.Contains(words, "memory"), strings.Contains(words, "alloc"):
		return "memory"
	case strings.Contains(words, "context size"):
		return "window"
	case refused && (notLoaded || refusal.Type == "model_load_error"):
		return "verify"
	}
	return "answer"
}
