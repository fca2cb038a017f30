package broker

import (
	"slices"
	"time"

	"gaiad/client"
)

// unusedLimit is how long a lease that is never renewed may keep others waiting while its model does nothing.
const unusedLimit = 30 * time.Second

// UnderLease reports whether a client holds a lease. Its request, of so many tokens, then needs no turn of its own.
func (b *Broker) UnderLease(holder string, tokens int) bool {
	b.mu.Lock()
	defer b.unlock()
	w := b.policy.leaseOf(holder)
	if w != nil {
		b.policy.leased[b.policy.survey.Key(w.Model)] = tokens + sharedAnswer
	}
	return w != nil
}

// HasLease reports whether a client is in the middle of a turn that it has leased.
func (b *Broker) HasLease(holder string) bool {
	b.mu.Lock()
	defer b.unlock()
	return b.policy.leaseOf(holder) != nil
}

func (p *policy) leaseOf(holder string) *waiter {
	for w := range each(&p.holders) {
		if w.Holder == holder && !w.ownWork {
			return w
		}
	}
	return nil
}

// Leases lists clients' leases as runs, but for those that are steps of an agent's run.
func (b *Broker) Leases() (runs []client.Run) {
	b.mu.Lock()
	defer b.unlock()
	for w := range each(&b.policy.holders) {
		if !w.ownWork && b.policy.runs[w.Holder] == nil {
			runs = append(runs, w.asRun())
		}
	}
	return runs
}

func (w *waiter) asRun() client.Run {
	return client.Run{
		ID: w.lease.runID, Agent: client.LeaseRun + w.Holder, Client: w.Name,
		Model: w.Model, RunningSeconds: seconds(time.Since(w.lease.granted)),
	}
}

// Cancel ends the lease that Leases lists under an id.
func (b *Broker) Cancel(id string) (run client.Run, found bool) {
	b.mu.Lock()
	defer b.unlock()
	b.revokeLocked("someone cancelled it", func(w *waiter) bool {
		if w.ownWork || w.lease.runID != id {
			return false
		}
		run, found = w.asRun(), true
		return true
	})
	return run, found
}

// contested returns the leases that keep someone waiting, and that show no sign of life but their model's work.
func (p *policy) contested(now time.Time) (leases []*waiter) {
	for _, w := range p.firsts(now) {
		for _, b := range p.blocks(w) {
			for holder := range each(&b.use.holders) {
				if !holder.ownWork && !holder.renewable && !slices.Contains(leases, holder) {
					leases = append(leases, holder)
				}
			}
		}
	}
	return leases
}

// unused takes in a survey, and returns the contested leases whose model has done nothing for too long.
// Their holders may have forgotten them.
func (p *policy) unused(now time.Time, mayBeLoading bool) (leases []*waiter) {
	for _, w := range p.contested(now) {
		l := w.lease
		model, loaded := p.survey.Find(w.Model)
		unknown := p.survey.Whole != nil || p.survey.Kinds == nil || (!loaded && mayBeLoading)
		if unknown || model.Busy || model.LastUse != l.lastUse || now.Sub(l.lookedAt) > surveyGap {
			l.quietSince = now
		}
		l.lastUse, l.lookedAt = model.LastUse, now
		if now.Sub(l.quietSince) >= unusedLimit {
			leases = append(leases, w)
		}
	}
	return leases
}

// surveyGap between two looks at a lease means that nobody waited, or that the server was too busy to answer.
const surveyGap = 5 * time.Second
