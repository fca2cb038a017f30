package broker

import (
	"cmp"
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

// waiter is a request from the moment it joins the queue until it has left the slot.
type waiter struct {
	Request
	ticket
	ctx               context.Context
	onQueued          func(client.QueueUpdate) error
	ownWork           bool // it came by Enter, and is no client's lease
	waited, switching bool
	queuedAt          time.Time // later than joined if it is to run again
	waitedFor         client.WaitReason

	answered chan struct{} // closed once lease or refusal is set
	lease    *lease
	refusal  error

	expiry    *time.Timer
	whileHeld context.Context // ends with the lease, or when it is interrupted
	endHold   context.CancelFunc
}

// Acquire waits for the slot. If onQueued is not nil, it hears where the request stands, at once
// and then every 2 s. When ctx ends or onQueued fails, the request leaves and is never granted.
func (b *Broker) Acquire(ctx context.Context, request Request, onQueued func(client.QueueUpdate) error) (client.Grant, error) {
	w := &waiter{Request: request, onQueued: onQueued}
	if err := b.await(ctx, w, "", nil); err != nil {
		return client.Grant{}, err
	}
	return b.grantOf(w), nil
}

// await queues w, and returns once it holds the slot. If w is a holder, its turn ends as ending says, and work, if set, replaces its own.
func (b *Broker) await(ctx context.Context, w *waiter, ending string, work *Work) error {
	first, err := b.join(ctx, w, ending, work)
	if err == nil && w.waited {
		err = b.wait(w, first, w.onQueued)
	}
	if err == nil {
		err = ctx.Err()
	}
	if err != nil {
		b.leave(w)
	}
	return err
}

func (b *Broker) join(ctx context.Context, w *waiter, ending string, work *Work) (first client.QueueUpdate, err error) {
	b.mu.Lock()
	defer b.unlock()
	if b.draining && w.lease == nil { // a restart waits for work that has begun, and so for its reruns
		return first, fault.Stopping()
	}
	if b.policy.waiting()+b.policy.deferred.Len() >= maxWaiters && w.lease == nil {
		return first, fault.New(http.StatusTooManyRequests, "the model queue is full, with %d requests", maxWaiters).
			Fix("try again later").Retry(5 * time.Second)
	}
	now := time.Now()
	if w.holding != nil {
		b.endLeaseLocked(w, ending)
	}
	w.Work = cmp.Or(work, w.Work)
	if b.policy.holders.Len() == 0 && now.Sub(b.surveys.latest) > surveyLife {
		b.policy.invalidateSurvey()
	}
	w.ctx, w.answered, w.queuedAt, w.waitedFor = ctx, make(chan struct{}), now, ""
	b.policy.join(w, now)
	b.advanceLocked()
	w.waited = w.waits()
	if w.waited {
		first = b.updateLocked(w, w.position, now)
		w.switching, w.waitedFor = first.HolderModel != nil && *first.HolderModel != w.Model, first.WaitsFor
		b.events.Routine("slot.queued", w.who(), "%s waits for %s: %s", w.who(), w.Model, reasonTexts[w.waitedFor])
	}
	return first, nil
}

func (b *Broker) wait(w *waiter, update client.QueueUpdate, onQueued func(client.QueueUpdate) error) error {
	var timeout, ticks <-chan time.Time
	if w.Wait != nil {
		if *w.Wait == 0 {
			return update.TimedOut(*w.Wait)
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
			update, queued = b.update(w)
			if left := b.patienceLeft(w); left > 0 {
				timeout = time.After(left)
			} else if queued {
				return update.TimedOut(*w.Wait)
			}
		}
	}
}

// leave takes w out of the queue or the slot, if it is in either.
func (b *Broker) leave(w *waiter) {
	b.mu.Lock()
	defer b.unlock()
	b.leaveLocked(w)
}

func (b *Broker) leaveLocked(w *waiter) {
	if w.holding != nil {
		b.events.Routine("slot.released", w.who(), "%s released the slot after %s", w.who(), plain.Duration(time.Since(w.lease.granted)))
		b.endLeaseLocked(w, released)
	}
	b.policy.leave(w)
	b.advanceLocked()
}

func (b *Broker) update(w *waiter) (update client.QueueUpdate, queued bool) {
	b.mu.Lock()
	defer b.unlock()
	if !w.waits() {
		return update, false
	}
	now := time.Now()
	return b.updateLocked(w, b.policy.positionOf(w, now), now), true
}

func (b *Broker) updateLocked(w *waiter, position int, now time.Time) client.QueueUpdate {
	reason, holder := b.policy.why(w)
	update := client.QueueUpdate{
		Position: position, QueueLength: b.policy.waiting() + b.policy.deferred.Len(), Model: w.Model,
		WaitedSeconds: seconds(now.Sub(w.joined)), WaitsFor: reason,
	}
	why := reasonTexts[reason]
	if holder != nil {
		held := now.Sub(holder.lease.granted)
		update.Holder, update.HolderName = &holder.Holder, holder.Name
		update.HolderModel, update.HeldForSeconds = &holder.Model, new(seconds(held))
		why = fmt.Sprintf("%s has been using %s for %s, and %s", holder.who(), holder.Model, plain.Duration(held), why)
	}
	update.Reason = fmt.Sprintf("position %d of %d; %s", position, update.QueueLength, why)
	return update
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
