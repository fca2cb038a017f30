package broker

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/plain"
)

const (
	maxWaiters     = 16384
	updateInterval = 2 * time.Second
)

// waiter is a request from the moment it joins the queue.
type waiter struct {
	Request
	place
	ctx               context.Context
	waited, switching bool

	answered chan struct{} // closed once lease or refusal is set
	lease    *lease
	refusal  error
}

// Acquire waits for the slot. If onQueued is not nil, it hears where the request stands, at once
// and then every 2 s. When ctx ends or onQueued fails, the request leaves and is never granted.
func (b *Broker) Acquire(ctx context.Context, request Request, onQueued func(client.QueueUpdate) error) (client.Grant, error) {
	w := &waiter{Request: request, ctx: ctx, answered: make(chan struct{})}
	first, err := b.join(w)
	if err != nil {
		return client.Grant{}, err
	}
	if w.waited {
		err = b.wait(w, first, onQueued)
	}
	if err == nil {
		err = ctx.Err()
	}
	if err != nil {
		b.leave(w)
		return client.Grant{}, err
	}
	return b.grantOf(w), nil
}

// Hold is Acquire for the daemon's own work, which needs no renewals. release may be called twice.
func (b *Broker) Hold(ctx context.Context, request Request, onQueued func(client.QueueUpdate) error) (release func(), err error) {
	grant, err := b.Acquire(ctx, request, onQueued)
	if err != nil {
		return nil, err
	}
	return func() { _ = b.Release(request.Holder, grant.LeaseID) }, nil
}

func (b *Broker) join(w *waiter) (first client.QueueUpdate, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.draining {
		return first, fault.Stopping()
	}
	if b.queue.len() >= maxWaiters {
		return first, fault.New(http.StatusTooManyRequests, "the model queue is full, with %d requests", maxWaiters).
			Fix("try again later").Retry(5 * time.Second)
	}
	now := time.Now()
	b.queue.push(w, now)
	if w.waited = b.holder != nil; w.waited {
		w.switching = b.holder.Model != w.Model
		first = b.updateLocked(w, w.position, now)
	}
	b.advanceLocked()
	return first, nil
}

func (b *Broker) wait(w *waiter, update client.QueueUpdate, onQueued func(client.QueueUpdate) error) error {
	var timeout, ticks <-chan time.Time
	if w.Wait != nil {
		if *w.Wait == 0 {
			return timedOut(update)
		}
		timeout = time.After(*w.Wait)
	}
	if onQueued != nil {
		ticks = time.Tick(updateInterval)
	}
	for queued := true; ; {
		if queued && onQueued != nil {
			if err := onQueued(update); err != nil {
				return err
			}
		}
		select {
		case <-w.answered:
			return w.refusal
		case <-w.ctx.Done():
			return w.ctx.Err()
		case <-ticks:
			update, queued = b.update(w)
		case <-timeout:
			if update, queued = b.update(w); queued {
				return timedOut(update)
			}
		}
	}
}

// leave takes w out of the queue, or out of the slot if it was seated just as it left.
func (b *Broker) leave(w *waiter) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.queue.remove(w)
	if w.lease != nil && w.lease == b.holder {
		b.events.Routine("slot.released", w.who(), "%s left before it could use the slot", w.who())
		b.vacateLocked("released")
	}
}

func (b *Broker) update(w *waiter) (update client.QueueUpdate, queued bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if w.inOrder == nil {
		return update, false
	}
	now := time.Now()
	return b.updateLocked(w, b.queue.positionOf(w, now), now), true
}

// updateLocked can count on a holder: the slot is never free while someone waits.
func (b *Broker) updateLocked(w *waiter, position int, now time.Time) client.QueueUpdate {
	holder, held := b.holder, now.Sub(b.holder.granted)
	return client.QueueUpdate{
		Position: position, QueueLength: b.queue.len(), Model: w.Model, WaitedSeconds: seconds(now.Sub(w.joined)),
		Holder: &holder.Holder, HolderName: holder.Name, HolderModel: &holder.Model, HeldForSeconds: new(seconds(held)),
		Reason: fmt.Sprintf("position %d of %d; %s has been using %s for %s",
			position, b.queue.len(), holder.who(), holder.Model, plain.Duration(held)),
	}
}

func timedOut(last client.QueueUpdate) error {
	return fault.New(http.StatusGatewayTimeout, "gave up waiting for the model after %s at %s", plain.Seconds(last.WaitedSeconds), last.Reason).
		Fix("try again, or allow a longer wait")
}

func (b *Broker) grantOf(w *waiter) client.Grant {
	l := w.lease
	grant := client.Grant{
		LeaseID: l.id, Model: l.Model, Priority: l.Priority, Holder: l.Holder, GrantedAt: seconds(l.granted.Sub(b.started)),
		Waited: w.waited, Switching: w.switching, Renewable: l.renewable,
	}
	if l.renewable {
		grant.MaxHoldSeconds = seconds(l.MaxHold)
		grant.HeartbeatSeconds, grant.RenewIntervalSeconds = seconds(heartbeatLimit), seconds(renewInterval)
	}
	return grant
}
