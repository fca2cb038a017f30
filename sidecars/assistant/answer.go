package assistant

import (
	"context"
	"errors"
	"os"
	"time"

	"gaiad/client"
	"gaiad/internal/envvar"
	"gaiad/internal/fault"
	"gaiad/internal/modelserver"
)

// longestAnswer is the slot's own ceiling. A long answer on a slow processor must not lose its turn.
const longestAnswer = 2 * time.Hour

// answer runs beside other work. If their shared context overflows before its first token, it runs again alone.
func (a *assistant) answer(ctx context.Context, q query, out *stream) error {
	if err := prepareModel(ctx, q); err != nil {
		return err
	}
	request := client.SlotRequest{Name: q.asker, Priority: q.priority, Share: true, ContextTokens: modelserver.PromptTokens(q.messages())}
	err := a.answerInTurn(ctx, q, request, out)
	if modelserver.IsServerError(err) && !out.begun {
		return a.answerInTurn(ctx, q, client.SlotRequest{Name: q.asker, Priority: q.priority}, out)
	}
	return err
}

// answerInTurn holds the model slot from before the model loads until the last token.
func (a *assistant) answerInTurn(ctx context.Context, q query, request client.SlotRequest, out *stream) error {
	runner := modelserver.Runner{
		Paths: a.paths,
		Wake:  func(ctx context.Context, failed bool) (modelserver.Endpoint, error) { return a.wake(ctx, failed, out) },
		Hold:  func(ctx context.Context, model string) (func(), error) { return holdSlot(ctx, model, request, out) },
	}
	return runner.Run(ctx, q.Model, func(server modelserver.Endpoint, model string) error {
		return chat(ctx, server, model, q, out)
	})
}

// wake asks the daemon only when it must, and through instance.json, as GAIA's agents do: a launch token does not open this route.
func (a *assistant) wake(ctx context.Context, failed bool, out *stream) (modelserver.Endpoint, error) {
	server, err := modelserver.Locate(a.paths)
	if !errors.Is(err, modelserver.ErrStopped) && (err != nil || !failed || server.External) {
		return server, err
	}
	out.status("loading_model", "Starting the model server", nil)
	daemon, err := client.Attach(ctx)
	if err != nil {
		return server, fault.Errorf("cannot start the model server: %w", err).Fix("run `gaiad start`")
	}
	_, err = daemon.EnsureLemonade(ctx)
	if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Temporary {
		err = fault.New(refusal.Status, "%w", err).Retry(2 * time.Second)
	}
	if err != nil {
		return server, err
	}
	return modelserver.Locate(a.paths)
}

// holdSlot waits for the model slot, reporting its place in the queue. With no broker it holds nothing.
func holdSlot(ctx context.Context, model string, request client.SlotRequest, out *stream) (release func(), err error) {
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
	request.Model, request.TimeoutSeconds, request.MaxHoldSeconds = model, wait, longestAnswer.Seconds()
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

// waitLimit is nil for no limit.
func waitLimit() (*float64, error) {
	seconds, err := envvar.FiniteSeconds("GAIA_MODEL_LEASE_WAIT_S", 0)
	if err != nil || seconds == 0 {
		return nil, err
	}
	return &seconds, nil
}
