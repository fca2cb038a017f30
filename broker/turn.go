package broker

import (
	"context"
	"errors"
	"net/http"
	"time"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/plain"
)

// Turn is the slot as the daemon's own requests hold it.
type Turn struct {
	broker *Broker
	waiter *waiter
}

// Enter is Acquire for the daemon's own work, which needs no renewals. onQueued is as in Acquire, and hears of each wait.
func (b *Broker) Enter(ctx context.Context, request Request, onQueued func(client.QueueUpdate) error) (*Turn, error) {
	w := &waiter{Request: request, ownWork: true, onQueued: onQueued}
	if err := b.await(ctx, w, ""); err != nil {
		return nil, err
	}
	return &Turn{b, w}, nil
}

// Release may be called twice.
func (t Turn) Release() { t.broker.leave(t.waiter) }

// Server is the latest survey.
func (t Turn) Server() Survey {
	t.broker.mu.Lock()
	defer t.broker.unlock()
	return t.broker.policy.survey
}

// Do calls attempt. If that was interrupted, or failed beside other work before it committed,
// Do waits for the slot again and repeats it. ctx bounds those waits.
func (t Turn) Do(ctx context.Context, attempt func(Attempt) error) error {
	for {
		if t.waiter.Priority != client.Interactive {
			t.broker.awaitSurvey(ctx) // how background work is sent depends on the server, and a person is not kept waiting for that
		}
		passedOn := false
		err := attempt(t.begin(&passedOn))
		ending := t.rerunReason(err, passedOn)
		if ending == "" {
			return t.explain(err)
		}
		if err := t.broker.await(ctx, t.waiter, ending); err != nil {
			return err
		}
	}
}

func (t Turn) begin(passedOn *bool) Attempt {
	b, w := t.broker, t.waiter
	b.mu.Lock()
	defer b.unlock()
	attempt := Attempt{Seat: b.policy.assignSeat(w), Commit: func() error {
		err := t.Protect()
		*passedOn = err == nil
		return err
	}}
	if w.interruptible() || w.interrupted {
		attempt.Interrupted = w.whileHeld
	}
	return attempt
}

// Protect rules out an interruption of this attempt. It returns ErrInterrupted if it comes too late.
func (t Turn) Protect() error {
	t.broker.mu.Lock()
	defer t.broker.unlock()
	if t.waiter.interrupted {
		return ErrInterrupted
	}
	t.waiter.committed = true
	return nil
}

// explain names the hold limit where that cancelled an attempt, which would pass for its caller leaving.
func (t Turn) explain(err error) error {
	if !errors.Is(err, context.Canceled) {
		return err
	}
	t.broker.mu.Lock()
	defer t.broker.unlock()
	if held := t.waiter.lease; !time.Now().Before(held.holdUntil) {
		return fault.New(http.StatusGatewayTimeout, "the answer did not finish within the slot's hold limit of %s", plain.Duration(held.MaxHold))
	}
	return err
}

// rerunReason returns how the turn ends if the request is to run again, or else "".
func (t Turn) rerunReason(err error, passedOn bool) (ending string) {
	if err == nil {
		return ""
	}
	b, w := t.broker, t.waiter
	b.mu.Lock()
	defer b.unlock()
	note := func(kind, format string, args ...any) {
		b.afterUnlock = append(b.afterUnlock, func() { b.events.Info(kind, w.who(), format, args...) })
	}
	_, serverError := errors.AsType[ServerError](err)
	crowded := serverError && w.Work != nil && b.policy.overflowed(w, time.Now())
	switch {
	case passedOn, w.holding == nil:
		return ""
	case w.interrupted:
		note("slot.interrupted", "%s gave up %s for %s, and will run again", w.who(), w.Model, w.lease.interruptedBy)
		return interrupted
	case crowded:
		note("slot.overflowed", "%s failed beside other work on %s, and will run again alone", w.who(), w.Model)
		return overflowed
	}
	return ""
}
