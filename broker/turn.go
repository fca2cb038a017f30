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

// NewTurn returns a turn for the daemon's own work, which needs no renewals. onQueued is as in Acquire, and hears of each wait.
func (b *Broker) NewTurn(request Request, onQueued func(client.QueueUpdate) error) *Turn {
	return &Turn{b, &waiter{Request: request, ownWork: true, onQueued: onQueued}}
}

// Enter is NewTurn for work that runs once, and waits for the slot.
func (b *Broker) Enter(ctx context.Context, request Request, onQueued func(client.QueueUpdate) error) (*Turn, error) {
	turn := b.NewTurn(request, onQueued)
	if err := b.await(ctx, turn.waiter, "", nil); err != nil {
		return nil, err
	}
	return turn, nil
}

// Server is the latest survey.
func (b *Broker) Server() Survey {
	b.mu.Lock()
	defer b.unlock()
	return b.policy.survey
}

// Release may be called twice.
func (t Turn) Release() { t.broker.leave(t.waiter) }

// Do waits for the slot, unless it is held, and calls attempt. If that yields, or is interrupted before
// it has committed, Do waits again and repeats it. ctx bounds the waits.
func (t Turn) Do(ctx context.Context, attempt func(Attempt) error) error {
	if t.waiter.lease == nil {
		if err := t.broker.await(ctx, t.waiter, "", nil); err != nil {
			return err
		}
	}
	for {
		if t.waiter.Priority != client.Interactive {
			// How background work is sent depends on the server. A person is not kept waiting for that.
			t.broker.AwaitSurvey(ctx, surveyLife)
		}
		err := attempt(t.begin())
		ending, work := t.rerunReason(err)
		if ending == "" {
			return t.explain(err)
		}
		if err := t.broker.await(ctx, t.waiter, ending, work); err != nil {
			return err
		}
	}
}

func (t Turn) begin() Attempt {
	b, w := t.broker, t.waiter
	b.mu.Lock()
	defer b.unlock()
	attempt := Attempt{Seat: b.policy.assignSeat(w), Commit: t.Protect}
	if w.canStop() || w.interrupted {
		attempt.Interrupted = w.whileHeld
	}
	return attempt
}

// Work is what the request takes now.
func (t Turn) Work() Work {
	t.broker.mu.Lock()
	defer t.broker.unlock()
	return *t.waiter.Work
}

// Resize corrects what the request takes, whether it waits or holds.
func (t Turn) Resize(work Work) {
	t.broker.mu.Lock()
	defer t.broker.unlock()
	t.broker.policy.resize(t.waiter, work)
	t.broker.advanceLocked()
}

// Grow extends the reservation for the answer, and reports whether there is room. Background work makes way for a person's.
func (t Turn) Grow(answer int) bool {
	t.broker.mu.Lock()
	defer t.broker.unlock()
	makeWay, fits := t.broker.policy.grow(t.waiter, answer)
	t.broker.interruptLocked(makeWay)
	return fits
}

// HasShared reports whether other work has used the model's context during this attempt.
func (t Turn) HasShared() bool {
	t.broker.mu.Lock()
	defer t.broker.unlock()
	return t.waiter.overlapped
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

// rerunReason returns how the turn ends if the request is to run again, or else "", and what it then takes if that has changed.
func (t Turn) rerunReason(err error) (ending string, work *Work) {
	b, w := t.broker, t.waiter
	b.mu.Lock()
	defer b.unlock()
	note := func(kind, format string, args ...any) {
		b.afterUnlock = append(b.afterUnlock, func() { b.events.Info(kind, w.who(), format, args...) })
	}
	yield, yields := errors.AsType[Yield](err)
	switch {
	case err == nil, w.holding == nil:
		return "", nil
	case yields:
		note("slot.overflowed", "%s needs more of the context of %s than is free, and will go on when it fits", w.who(), w.Model)
		return overflowed, &yield.Work
	case w.interrupted:
		note("slot.interrupted", "%s gave up %s for %s, and will run again", w.who(), w.Model, w.lease.interruptedBy)
		return interrupted, nil
	}
	return "", nil
}
