// Package broker hands out the one model slot: a mutex with a priority queue in front.
// It never talks to the model server, and enforces nothing on a holder that has lost its lease.
package broker

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"gaiad/client"
	"gaiad/internal/events"
	"gaiad/internal/fault"
	"gaiad/internal/plain"
	"gaiad/internal/secret"
)

// Broker is the slot and its queue. It is safe for concurrent use.
type Broker struct {
	events  *events.Journal
	onIdle  func()
	started time.Time
	busy    atomic.Bool
	watches sync.WaitGroup

	mu           sync.Mutex // guards the rest
	queue        queue
	holder       *lease
	expiry       *time.Timer
	stopWatch    context.CancelFunc // ends the watch on the holder's process
	lastActivity time.Time
	draining     bool
	record       record
}

// New returns a broker that calls onIdle, which must not block, whenever the slot falls free with nobody waiting.
func New(journal *events.Journal, onIdle func()) *Broker {
	return &Broker{events: journal, onIdle: onIdle, started: time.Now(), stopWatch: func() {}}
}

// Busy reports whether the slot is held or awaited. It never waits.
func (b *Broker) Busy() bool { return b.busy.Load() }

// Renew extends a renewable lease. For any other it succeeds and changes nothing.
func (b *Broker) Renew(holder, id string) (client.Renewal, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.checkHolderLocked(holder, id); err != nil {
		return client.Renewal{}, err
	}
	now := time.Now()
	if !b.holder.expired(now) {
		b.holder.renew(now)
	}
	b.lastActivity = now
	b.expiry.Reset(b.holder.expires.Sub(now))
	return client.Renewal{LeaseID: id, ExpiresInSeconds: seconds(b.holder.expires.Sub(now))}, nil
}

// Release frees the slot for the next waiter.
func (b *Broker) Release(holder, id string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.checkHolderLocked(holder, id); err != nil {
		return err
	}
	b.events.Routine("slot.released", b.holder.who(), "%s released the slot after %s", b.holder.who(), plain.Duration(time.Since(b.holder.granted)))
	b.vacateLocked("released")
	return nil
}

// Evict frees the slot and the places in the queue of a holder that has gone, such as a dead sidecar.
func (b *Broker) Evict(holder string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.turnAwayLocked(fault.New(http.StatusConflict, "agent %q ended while it waited for the model", holder),
		func(w *waiter) bool { return w.Holder == holder })
	if b.holder != nil && b.holder.Holder == holder {
		b.revokeLocked("its process ended")
	}
}

// Drain turns away those who wait and all who come later. The holder may still renew and release.
func (b *Broker) Drain() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.draining = true
	b.turnAwayLocked(fault.Stopping(), func(*waiter) bool { return true })
}

// Close is Drain, and also ends the holder's lease.
func (b *Broker) Close() {
	b.Drain()
	b.mu.Lock()
	if b.holder != nil {
		b.revokeLocked("gaiad is stopping")
	}
	b.mu.Unlock()
	b.watches.Wait()
}

// Queue shows the slot and who waits for it.
func (b *Broker) Queue() client.Queue {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	view := client.Queue{Waiting: make([]client.SlotWaiter, 0, b.queue.len())}
	for _, w := range b.queue.ranked(now) {
		view.Waiting = append(view.Waiting, client.SlotWaiter{SlotUser: w.user(), WaitedSeconds: seconds(now.Sub(w.joined))})
	}
	if l := b.holder; l != nil {
		view.Active = &client.SlotHolder{
			SlotUser: l.user(), Renewable: l.renewable,
			HeldForSeconds: seconds(now.Sub(l.granted)), ExpiresInSeconds: seconds(l.expires.Sub(now)),
		}
	}
	if b.queue.loaded != "" {
		view.LoadedModel, view.LastActivitySecondsAgo = new(b.queue.loaded), new(seconds(now.Sub(b.lastActivity)))
	}
	return view
}

func (b *Broker) checkHolderLocked(holder, id string) error {
	if b.holder == nil || !secret.Equal(id, b.holder.id) || holder != b.holder.Holder {
		return fault.New(http.StatusConflict, "that lease is not current: it was released, it expired, or it is someone else's").
			Fix("ask for the slot again")
	}
	return nil
}

// advanceLocked seats the next waiter, if the slot is free.
func (b *Broker) advanceLocked() {
	now := time.Now()
	b.lastActivity = now
	for b.holder == nil {
		w := b.queue.next(now)
		if w == nil {
			break
		}
		if w.ctx.Err() != nil {
			b.queue.remove(w) // it has left, and its goroutine has yet to say so
			continue
		}
		if b.queue.loaded != "" && b.queue.loaded != w.Model {
			b.record.switches++
		}
		b.queue.grant(w)
		b.seatLocked(w, now)
	}
	if busy := b.holder != nil; b.busy.Swap(busy) && !busy {
		b.onIdle()
	}
}

func (b *Broker) seatLocked(w *waiter, now time.Time) {
	l := newLease(w.Request, now)
	b.holder, w.lease, l.waited = l, l, now.Sub(w.joined)
	b.record.of(l.Priority).wait.Observe(l.waited)
	close(w.answered)
	b.events.Routine("slot.granted", l.who(), "%s took the slot for %s after waiting %s", l.who(), l.Model, plain.Duration(l.waited))

	b.expiry = time.AfterFunc(l.expires.Sub(now), func() { b.expiryDue(l) })
	if l.Process.PID != 0 {
		var watching context.Context
		watching, b.stopWatch = context.WithCancel(context.Background())
		b.watches.Go(func() {
			if l.Process.Wait(watching) == nil {
				b.holderDied(l)
			}
		})
	}
}

func (b *Broker) expiryDue(l *lease) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch now := time.Now(); {
	case b.holder != l:
	case !l.expired(now):
		b.expiry.Reset(l.expires.Sub(now))
	case l.expires.Equal(l.holdUntil):
		b.revokeLocked("it reached its hold limit of " + plain.Duration(l.MaxHold))
	default:
		b.revokeLocked("it stopped renewing")
	}
}

func (b *Broker) holderDied(l *lease) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.holder == l {
		b.revokeLocked("its process ended")
	}
}

func (b *Broker) revokeLocked(reason string) {
	b.events.Warn("slot.revoked", b.holder.who(), "%s lost the slot for %s: %s", b.holder.who(), b.holder.Model, reason)
	b.vacateLocked("revoked")
}

func (b *Broker) vacateLocked(ending string) {
	b.record.end(b.holder, time.Now(), ending)
	b.holder = nil
	b.expiry.Stop()
	b.stopWatch()
	b.advanceLocked()
}

func (b *Broker) turnAwayLocked(refusal error, unwanted func(*waiter) bool) {
	for _, w := range b.queue.ranked(time.Now()) {
		if unwanted(w) {
			b.queue.remove(w)
			w.refusal = refusal
			close(w.answered)
		}
	}
}

func seconds(d time.Duration) float64 {
	return float64(max(d, 0).Round(time.Millisecond).Milliseconds()) / 1000
}
