package assistant

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/modelserver"
	"gaiad/internal/settings"
)

// longestAnswer is the slot's own ceiling. A long answer on a slow processor must not lose its turn.
const longestAnswer = 2 * time.Hour

// answer holds the model slot from before the model loads until the last token.
func (a *assistant) answer(ctx context.Context, q query, out *stream) error {
	var model string
	err := a.withServer(ctx, out, func(server modelserver.Endpoint) (err error) {
		model, err = a.modelFor(ctx, server, q.Model)
		return err
	})
	if err != nil {
		return err
	}
	release, err := holdSlot(ctx, model, q.priority, out)
	if err != nil {
		return err
	}
	defer release()

	request := modelserver.ChatRequest{Model: model, Messages: append(q.Context, modelserver.Message{Role: "user", Content: q.Query})}
	return a.withServer(ctx, out, func(server modelserver.Endpoint) error { return server.Chat(ctx, request, out.token) })
}

func (a *assistant) modelFor(ctx context.Context, server modelserver.Endpoint, asked string) (string, error) {
	config, err := settings.LoadConfig(a.paths.Config)
	if model := cmp.Or(asked, config.DefaultModel); err != nil || model != "" {
		return model, err
	}
	models, err := server.Models(ctx)
	if err != nil {
		return "", err
	}
	return modelserver.PickModel(models)
}

// withServer calls the model server, and once more if that found it gone before any token came.
func (a *assistant) withServer(ctx context.Context, out *stream, call func(modelserver.Endpoint) error) error {
	attempt := func() (modelserver.Endpoint, error) {
		server, err := modelserver.Locate(a.paths)
		if err != nil {
			return server, err
		}
		return server, call(server)
	}
	server, err := attempt()
	refusal, _ := errors.AsType[*modelserver.Error](err)
	switch {
	case err == nil || ctx.Err() != nil || out.answer.Len() > 0:
		return err
	case refusal != nil && refusal.Type == "model_not_loaded": // someone outside the queue swapped it out
	case server.External && errors.Is(err, modelserver.ErrUnreachable):
		return fmt.Errorf("%w; start it, correct LEMONADE_BASE_URL or lemonade_base_url, or run `gaiad init --gaia-lemonade` to use GAIA's own", err)
	case server.External:
		return err
	case errors.Is(err, modelserver.ErrStopped), errors.Is(err, modelserver.ErrUnreachable),
		refusal != nil && refusal.Status == http.StatusUnauthorized: // a new server has the port, with a new key
		out.status("loading_model", "Starting the model server", nil)
		if err := wakeLemonade(ctx); err != nil {
			return err
		}
	default:
		return err
	}
	_, err = attempt()
	return err
}

// wakeLemonade goes through instance.json, as GAIA's agents do: a launch token does not open this route.
func wakeLemonade(ctx context.Context) error {
	daemon, err := client.Attach(ctx)
	if err != nil {
		return fmt.Errorf("cannot start the model server: %w; run `gaiad start`", err)
	}
	for deadline := time.Now().Add(time.Minute); ; {
		_, err := daemon.EnsureLemonade(ctx)
		if refusal, ok := errors.AsType[*client.Error](err); !ok || !refusal.Temporary || time.Now().After(deadline) {
			return err
		}
		select {
		case <-time.After(2 * time.Second):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// holdSlot waits for the model slot, reporting its place in the queue. With no broker it holds nothing.
func holdSlot(ctx context.Context, model string, priority client.Priority, out *stream) (release func(), err error) {
	brokerURL := os.Getenv("GAIA_MODEL_BROKER_URL")
	if brokerURL == "" {
		return func() {}, nil
	}
	token, err := readToken("GAIA_MODEL_BROKER_TOKEN")
	if err != nil {
		return nil, err
	}
	wait, err := waitLimit()
	if err != nil {
		return nil, err
	}

	began := time.Now()
	request := client.SlotRequest{Model: model, Priority: priority, TimeoutSeconds: wait, MaxHoldSeconds: longestAnswer.Seconds()}
	grant, release, err := client.New(brokerURL, token).HoldSlot(ctx, request, func(update client.QueueUpdate) {
		out.status("model_queue", "Waiting for the model: "+update.Reason,
			&queueState{Event: "queued", Scope: "daemon", Model: model, WaitedSeconds: update.WaitedSeconds, QueueUpdate: &update})
	})
	if grant.Waited {
		out.status("model_queue", "The model is free",
			&queueState{Event: "granted", Scope: "daemon", Model: model, WaitedSeconds: time.Since(began).Seconds()})
	}
	return release, err
}

func waitLimit() (*float64, error) {
	text := strings.TrimSpace(os.Getenv("GAIA_MODEL_LEASE_WAIT_S"))
	if text == "" {
		return nil, nil
	}
	seconds, err := strconv.ParseFloat(text, 64)
	if err != nil || !(seconds > 0) || math.IsInf(seconds, 0) {
		return nil, fault.New(http.StatusInternalServerError, "GAIA_MODEL_LEASE_WAIT_S must be a number of seconds above 0, found %q", text).
			Fix("correct or unset it, then run `gaiad restart`")
	}
	return &seconds, nil
}
