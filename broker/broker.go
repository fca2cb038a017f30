// Package broker hands out the model slot: permission to use a model now. (A seat is one of the places in
// which a loaded model answers a request.) It serializes loads, not answers: work runs side by side
// where the model server can take it, and a plain lease shares only its own loaded model, with work that fits. The broker never
// talks to that server itself, and enforces nothing on a holder that has lost its lease.
//
// A request is waiting, then holding, then gone. A holder that is interrupted, or that outgrows its
// share of a context, goes back to waiting and keeps its place. Every decision is made by policy
// (policy.go, conflict.go, queue.go and deferral.go), a state machine that is told the time and does no I/O.
//
// Broker is the shell around it. One mutex guards all state, and the log is written only after that
// is released. A waiter blocks in its caller's goroutine. The broker's own goroutines are one for each
// holder whose process it watches, and one that surveys the server while there is work to share.
package broker

import (
	"context"
	"crypto/sha256"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"gaiad/client"
	"gaiad/internal/events"
	"gaiad/internal/fault"
	"gaiad/internal/plain"
)

// Broker is the slot and its queue. It is safe for concurrent use.
type Broker struct {
	events  *events.Journal
	onIdle  func()
	started time.Time
	busy    atomic.Bool
	life    context.Context // of the goroutines
	endLife context.CancelFunc
	workers sync.WaitGroup

	deferredTurns   atomic.Int64  // the policy's count
	deferralChanged chan struct{} // closed and replaced by Defer, under mu

	mu           sync.Mutex // guards the rest, and every waiter's state
	policy       *policy
	leases       map[[sha256.Size]byte]*waiter // by a hash of the id, so that timing tells nothing of one
	surveys      surveys
	lastActivity time.Time
	draining     bool
	record       record
	afterUnlock  []func()
}

// New returns a broker that calls onIdle, which must not block, whenever the slot falls free with nobody waiting.
func New(journal *events.Journal, onIdle func()) *Broker {
	b := &Broker{events: journal, onIdle: onIdle, started: time.Now(), policy: newPolicy(), leases: map[[sha256.Size]byte]*waiter{}}
	b.deferralChanged = make(chan struct{})
	b.life, b.endLife = context.WithCancel(context.Background())
	return b
}

// unlock releases the mutex, and then does what may write to the log.
func (b *Broker) unlock() {
	pending := b.afterUnlock
	b.afterUnlock = nil
	b.mu.Unlock()
	for _, do := range pending {
		do()
	}
}

// Busy reports whether the slot is held or awaited. It never waits.
func (b *Broker) Busy() bool { return b.busy.Load() }

// Renew extends a renewable lease. For any other it succeeds and changes nothing.
func (b *Broker) Renew(holder, id string) (client.Renewal, error) {
	b.mu.Lock()
	defer b.unlock()
	w, err := b.holderLocked(holder, id)
	if err != nil {
		return client.Renewal{}, err
	}
	now := time.Now()
	if !w.lease.expired(now) {
		w.lease.renew(now)
	}
	b.lastActivity = now
	w.expiry.Reset(w.lease.expires.Sub(now))
	return client.Renewal{LeaseID: id, ExpiresInSeconds: seconds(w.lease.expires.Sub(now))}, nil
}

// Release ends a lease.
func (b *Broker) Release(holder, id string) error {
	b.mu.Lock()
	defer b.unlock()
	w, err := b.holderLocked(holder, id)
	if err == nil {
		b.leaveLocked(w)
	}
	return err
}

// Evict ends the leases and the waits of a holder that has gone, such as a dead sidecar.
func (b *Broker) Evict(holder string) {
	b.mu.Lock()
	defer b.unlock()
	b.evictLocked(holder, "its process ended")
}

func (b *Broker) evictLocked(holder, reason string) {
	its := func(w *waiter) bool { return w.Holder == holder }
	b.rejectWaitersLocked(fault.New(http.StatusConflict, "agent %q no longer waits for the model: %s", holder, reason), its)
	b.revokeLocked(reason, its)
}

// Drain turns away those who wait and all who come later. Holders may still renew, release and run again.
func (b *Broker) Drain() {
	b.mu.Lock()
	defer b.unlock()
	b.draining = true
	b.rejectWaitersLocked(fault.Stopping(), func(w *waiter) bool { return w.lease == nil })
	b.advanceLocked()
}

// Close is Drain, and also ends every lease.
func (b *Broker) Close() {
	b.mu.Lock()
	everyone := func(*waiter) bool { return true }
	b.draining = true
	b.endLife()
	b.rejectWaitersLocked(fault.Stopping(), everyone)
	b.revokeLocked("gaiad is stopping", everyone)
	b.unlock()
	b.workers.Wait()
}

func (b *Broker) holderLocked(holder, id string) (*waiter, error) {
	w := b.leases[sha256.Sum256([]byte(id))]
	if w == nil || w.Holder != holder {
		return nil, fault.New(http.StatusConflict, "that lease is not current: it was released, it expired, or it is someone else's").
			Fix("ask for the slot again")
	}
	return w, nil
}

// advanceLocked carries out what the policy decides. It follows every change of state.
func (b *Broker) advanceLocked() {
	now := time.Now()
	for {
		w, interruptions := b.policy.next(now)
		if w == nil {
			b.interruptLocked(interruptions)
			break
		}
		if w.ctx.Err() != nil {
			b.policy.leave(w) // it has left, and its goroutine has yet to say so
			continue
		}
		b.grantLocked(w, now)
		b.interruptLocked(b.policy.readersBeside(w))
	}
	b.surveyIfDueLocked(now)
	busy := b.policy.holders.Len()+b.policy.waiting() > 0
	wasBusy := b.busy.Swap(busy)
	b.deferredTurns.Store(int64(b.policy.deferredTurns))
	if busy || wasBusy {
		b.lastActivity = now
	}
	if wasBusy && !busy {
		b.afterUnlock = append(b.afterUnlock, b.onIdle)
	}
}

func (b *Broker) grantLocked(w *waiter, now time.Time) {
	switched := b.policy.grant(w)
	if switched {
		b.record.switches++
	}
	l := newLease(w.Request, now)
	l.waited, l.waitedFor = now.Sub(w.queuedAt), w.waitedFor
	w.lease, b.leases[sha256.Sum256([]byte(l.id))] = l, w
	w.whileHeld, w.endHold = context.WithCancel(context.Background())
	w.expiry = time.AfterFunc(l.expires.Sub(now), func() { b.expiryDue(w, l) })
	if l.Process.PID != 0 {
		watching := w.whileHeld
		b.workers.Go(func() {
			if l.Process.Wait(watching) == nil {
				b.holderDied(w)
			}
		})
	}
	b.record.of(l.Priority).wait.Observe(l.waited)
	b.events.Routine("slot.granted", l.who(), "%s took the slot for %s after waiting %s", l.who(), l.Model, plain.Duration(l.waited))
	close(w.answered)
}

func (b *Broker) interruptLocked(interruptions []interruption) {
	for _, i := range interruptions {
		if !i.holder.interrupted {
			b.policy.interrupt(i)
			i.holder.lease.interruptedBy = i.waiter.who()
			i.holder.endHold()
		}
	}
}

func (b *Broker) expiryDue(w *waiter, l *lease) {
	b.mu.Lock()
	defer b.unlock()
	now, it := time.Now(), func(holder *waiter) bool { return holder == w }
	switch {
	case w.holding == nil || w.lease != l:
	case !l.expired(now):
		w.expiry.Reset(l.expires.Sub(now))
	case l.expires.Equal(l.holdUntil):
		b.revokeLocked("it reached its hold limit of "+plain.Duration(l.MaxHold), it)
	default:
		b.revokeLocked("it stopped renewing", it)
	}
}

func (b *Broker) holderDied(w *waiter) {
	b.mu.Lock()
	defer b.unlock()
	b.revokeLocked("its process ended", func(holder *waiter) bool { return holder == w })
}

func (b *Broker) revokeLocked(reason string, unwanted func(*waiter) bool) {
	for _, w := range slices.Collect(each(&b.policy.holders)) {
		if unwanted(w) {
			b.afterUnlock = append(b.afterUnlock, func() {
				b.events.Warn("slot.revoked", w.who(), "%s lost the slot for %s: %s", w.who(), w.Model, reason)
			})
			b.endLeaseLocked(w, revoked)
		}
	}
	b.advanceLocked()
}

func (b *Broker) endLeaseLocked(w *waiter, ending string) {
	b.record.end(w, time.Now(), ending)
	b.policy.leave(w)
	delete(b.leases, sha256.Sum256([]byte(w.lease.id)))
	w.expiry.Stop()
	w.endHold()
}

func (b *Broker) rejectWaitersLocked(refusal error, unwanted func(*waiter) bool) {
	for _, w := range b.policy.everyWaiter(time.Now()) {
		if unwanted(w) {
			b.policy.leave(w)
			w.refusal = refusal
			close(w.answered)
		}
	}
}
