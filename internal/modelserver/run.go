package modelserver

import (
	"context"
	"errors"
	"net/http"
	"time"

	"gaiad/internal/clock"
	"gaiad/internal/fault"
	"gaiad/internal/home"
)

// wakeTimeout waits out a Lemonade that is slow to answer after the machine has slept.
const wakeTimeout = time.Minute

// Runner gets a model ready and uses it. The daemon, the built-in agent and init each give it
// their own way to reach the server and the model slot.
type Runner struct {
	Paths home.Paths
	// Wake returns the server in use, and starts it if it is GAIA's own. failed says that its last answer was of no use.
	Wake func(ctx context.Context, failed bool) (Endpoint, error)
	// Hold waits for the model slot.
	Hold func(ctx context.Context, model string) (release func(), err error)
}

// Run calls work with the model asked for, or the home's chat model if that is empty, while it holds the slot.
// work is called a second time if the first failed before the model could answer.
func (r Runner) Run(ctx context.Context, asked string, work func(server Endpoint, model string) error) error {
	model := asked
	err := r.withServer(ctx, func(server Endpoint) (err error) {
		model, err = server.ChooseModel(ctx, r.Paths, asked)
		return err
	})
	if err != nil {
		return err
	}
	release, err := r.Hold(ctx, model)
	if err != nil {
		return err
	}
	defer release()
	return r.withServer(ctx, func(server Endpoint) error { return work(server, model) }) // it may have gone during the wait
}

func (r Runner) withServer(ctx context.Context, call func(Endpoint) error) error {
	return Retry(ctx, func(previous error) error {
		server, err := r.wake(ctx, previous != nil)
		if err != nil {
			return err
		}
		err = call(server)
		switch {
		case errors.Is(err, ErrUnreachable) && ctx.Err() != nil:
			return context.Cause(ctx)
		case server.External && errors.Is(err, ErrUnreachable):
			return fault.New(http.StatusBadGateway, "%w", err).
				Fix("start it, correct LEMONADE_BASE_URL or lemonade_base_url, or run `gaiad init --gaia-lemonade` to use GAIA's own")
		case isSwappedOut(err), errors.Is(err, ErrUnreachable),
			!server.External && RefusalStatus(err) == http.StatusUnauthorized: // a new server has the port, with a new key
			return Transient(err)
		}
		return err
	})
}

func (r Runner) wake(ctx context.Context, failed bool) (Endpoint, error) {
	for deadline := time.Now().Add(wakeTimeout); ; {
		server, err := r.Wake(ctx, failed)
		refusal, _ := errors.AsType[*fault.Error](err)
		if refusal == nil || refusal.RetryAfter == 0 || time.Now().After(deadline) {
			return server, err
		}
		if cause := clock.Sleep(ctx, refusal.RetryAfter); cause != nil {
			return server, cause
		}
	}
}

// SwappedOut is the type of Lemonade's refusal when a program outside the queue has swapped the model out. It comes before any token.
const SwappedOut = "model_not_loaded"

func isSwappedOut(err error) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && refusal.Type == SwappedOut
}

type transient struct{ error }

// Transient marks a failure that came before any of an answer, and that another try may not meet.
func Transient(err error) error { return transient{err} }

// Retry calls attempt, and once more with its failure if that was marked Transient.
func Retry(ctx context.Context, attempt func(previous error) error) (err error) {
	for range 2 {
		err = attempt(err)
		marked, again := errors.AsType[transient](err)
		if again {
			err = marked.error
		}
		if !again || ctx.Err() != nil {
			break
		}
	}
	return err
}
