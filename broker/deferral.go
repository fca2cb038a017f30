package broker

import (
	"context"
	"slices"
	"time"

	"gaiad/client"
)

// Defer has background work wait outside the queue for a reason, until it is called with none. Such work keeps nothing busy,
// and does not age. Work that has begun goes on to its end.
func (b *Broker) Defer(reason client.WaitReason) {
	b.mu.Lock()
	defer b.unlock()
	b.policy.setDeferral(reason, time.Now())
	close(b.deferralChanged)
	b.deferralChanged = make(chan struct{})
	b.advanceLocked()
}

// Exempt lets the requests of a holder, or those with a name, pass a deferral until end is called.
func (b *Broker) Exempt(who string) (end func()) {
	count := func(sign int) {
		b.mu.Lock()
		defer b.unlock()
		b.policy.countExempt(who, sign, time.Now())
		b.advanceLocked()
	}
	count(1)
	return func() { count(-1) }
}

// AwaitDeferral is for work that takes no turn here, but does use this machine. It returns once such a request would not be deferred.
func (b *Broker) AwaitDeferral(ctx context.Context, request Request) error {
	for {
		b.mu.Lock()
		deferred, changed := b.policy.defers(&waiter{Request: request}), b.deferralChanged
		b.unlock()
		if !deferred {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// DeferredTurns counts the turns, as opposed to clients' leases, that are deferred. It never waits.
func (b *Broker) DeferredTurns() int { return int(b.deferredTurns.Load()) }

// patienceLeft is what remains of gaiad's own limit on a wait, towards which a deferral does not count.
func (b *Broker) patienceLeft(w *waiter) time.Duration {
	b.mu.Lock()
	defer b.unlock()
	switch {
	case !w.defaultWait:
		return 0
	case w.deferred != nil:
		return *w.Wait
	}
	return *w.Wait - time.Since(w.joined)
}

func (p *policy) defers(w *waiter) bool {
	if p.deferral == "" || p.priorityOf(w) == client.Interactive || w.Priority == client.Interactive {
		return false
	}
	r := p.runs[w.Holder]
	passes := w.lease != nil || (r != nil && r.begun) || (r == nil && w.Exempt)
	return !passes && p.exempt[w.Holder]+p.exempt[w.Name] == 0
}

func (p *policy) setDeferral(reason client.WaitReason, now time.Time) {
	p.deferral = reason
	for _, r := range p.runs {
		r.begun = r.begun || reason == ""
	}
	for _, w := range p.byArrival(now) {
		if p.defers(w) {
			p.leave(w)
			p.setAside(w)
		}
	}
	p.readmit(now)
}

func (p *policy) countExempt(who string, sign int, now time.Time) {
	p.exempt[who] += sign
	if p.exempt[who] == 0 {
		delete(p.exempt, who)
	}
	p.readmit(now)
}

func (p *policy) setAside(w *waiter) {
	w.deferred = insert(&p.deferred, w)
	w.position = p.waiting() + p.deferred.Len()
	if w.ownWork {
		p.deferredTurns++
	}
}

// readmit queues those that are no longer deferred. They come as newcomers, or a long pause would put them before every person.
func (p *policy) readmit(now time.Time) {
	for _, w := range slices.Collect(each(&p.deferred)) {
		if !p.defers(w) {
			p.leave(w)
			w.arrival = 0
			p.join(w, now)
		}
	}
}

// everyWaiter is ranked, followed by the deferred.
func (p *policy) everyWaiter(now time.Time) []*waiter {
	order := p.ranked(now)
	for w := range each(&p.deferred) {
		order = append(order, w)
		w.position = len(order)
	}
	return order
}

func (t *ticket) waits() bool { return t.inOrder != nil || t.deferred != nil }
