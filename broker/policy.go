package broker

import (
	"cmp"
	"container/list"
	"maps"
	"slices"
	"time"

	"gaiad/client"
	"gaiad/internal/modelid"
)

// policy decides who holds the slot. It does no I/O and reads no clock, and the cost of a step does
// not depend on how many wait. conflict.go has its rules for running side by side.
type policy struct {
	queues   map[string]*queue // by pool
	arrivals uint64
	sharers  int // waiters and holders that are not plain leases

	holders list.List // in order of grant
	uses    []*use    // the holders again, by model
	last    string    // the model of the last grant

	survey  Survey
	changes uint64            // counts the events that may have changed what is loaded
	covered uint64            // how many of them the survey began after
	moves   uint64            // counts grants and releases
	moved   map[string]uint64 // the latest of those in each pool
	ordered uint64            // how many of them the survey began after

	runs   map[string]*run // by agent
	leased map[string]int  // the tokens of the latest request under a plain lease on each model

	deferral      client.WaitReason // why background work waits outside the queues; empty if it does not
	deferred      list.List         // that work, in order of arrival
	deferredTurns int
	exempt        map[string]int // by holder or name

	numberedAt time.Time
	reordered  bool // since then
}

// ticket is a request as the policy sees it.
type ticket struct {
	place
	pool     string
	holding  *list.Element // in holders; nil unless it holds
	inUse    *list.Element
	deferred *list.Element

	interruptions int
	interrupted   bool // it has been told to stop, and has yet to
	committed     bool // it has to run to its end
	overlapped    bool // it has shared its model's context
	seat          int
}

func newPolicy() *policy {
	return &policy{
		queues: map[string]*queue{}, moved: map[string]uint64{}, runs: map[string]*run{}, leased: map[string]int{}, exempt: map[string]int{},
		changes: 1,
	}
}

func (p *policy) queueOf(pool string) *queue {
	if p.queues[pool] == nil {
		p.queues[pool] = &queue{}
	}
	return p.queues[pool]
}

func (p *policy) waiting() (count int) {
	for _, q := range p.queues {
		count += q.len()
	}
	return count
}

// join queues a newcomer, or one that is to run again, which keeps its first arrival.
func (p *policy) join(w *waiter, now time.Time) {
	if w.arrival == 0 {
		p.arrivals++
		w.arrival, w.joined, w.Priority = p.arrivals, now, p.priorityOf(w)
	}
	if p.defers(w) {
		p.setAside(w)
		return
	}
	if w.Work != nil {
		p.sharers++
	}
	w.pool, p.reordered = p.survey.Kind(w.Model).Pool, true
	p.queueOf(w.pool).push(w, now)
	for pool, q := range p.queues {
		if pool != w.pool {
			w.position += q.notAfter(w.Priority)
		}
	}
}

// leave takes w out of the queue or the slot, if it is in either.
func (p *policy) leave(w *waiter) {
	if w.deferred != nil {
		p.deferred.Remove(w.deferred)
		w.deferred = nil
		if w.ownWork {
			p.deferredTurns--
		}
	}
	if w.Work != nil && (w.inOrder != nil || w.holding != nil) {
		p.sharers--
	}
	if w.inOrder != nil {
		p.queues[w.pool].remove(w)
		p.reordered = true
	}
	if w.holding == nil {
		return
	}
	p.holders.Remove(w.holding)
	w.holding = nil
	p.dropUse(w)
	p.move(w.pool)
	if _, listed := p.survey.Find(w.Model); !listed || w.Work == nil {
		p.invalidateSurvey()
	}
}

// next returns a waiter that can be granted now, or else the holders to interrupt for those that cannot.
// It looks at the first of each pool, in rank order. One that has to wait bars those behind it from what it waits for.
func (p *policy) next(now time.Time) (ready *waiter, interrupt []interruption) {
	var leaseWanted, npuWanted bool
	for _, w := range p.firsts(now) {
		kind, plain := p.survey.Kind(w.Model), w.Work == nil
		barred := (plain && leaseWanted) || (kind.NPU && npuWanted)
		if !barred {
			blocks := p.blocks(w)
			if len(blocks) == 0 {
				return w, nil
			}
			if other := p.unhindered(w, blocks); other != nil && !npuWanted {
				return other, nil
			}
			for _, holder := range p.toInterrupt(w, blocks) {
				interrupt = append(interrupt, interruption{holder, w})
			}
		}
		if kind.Pool == "" {
			break
		}
		leaseWanted, npuWanted = leaseWanted || plain, npuWanted || kind.NPU
	}
	return nil, interrupt
}

// interruption is a holder that is to make way for a waiter.
type interruption struct{ holder, waiter *waiter }

func (p *policy) firsts(now time.Time) []*waiter {
	var firsts []*waiter
	for _, q := range p.queues {
		if w := q.next(now); w != nil {
			firsts = append(firsts, w)
		}
	}
	slices.SortFunc(firsts, byRank)
	return firsts
}

// unhindered returns a request for another loaded model of first's pool, if running it costs first nothing.
func (p *policy) unhindered(first *waiter, blocks []block) *waiter {
	if first.Work == nil || first.pool == "" || p.survey.Places[first.pool] < 2 || p.survey.Kind(first.Model).NPU {
		return nil
	}
	if slices.ContainsFunc(blocks, func(b block) bool { return b.reason == client.WaitLoad }) {
		return nil // it is not yet known which model first needs
	}
	for _, loaded := range p.survey.Loaded {
		contested := loaded.Name == modelid.Key(first.Model) ||
			slices.ContainsFunc(blocks, func(b block) bool { return b.use.key == loaded.Name })
		if w := p.queues[first.pool].firstFor(loaded.Name); w != nil && w.Work != nil && !contested && len(p.blocks(w)) == 0 {
			return w
		}
	}
	return nil
}

// grant seats the waiter that next returned, and reports whether its pool last served another model.
func (p *policy) grant(w *waiter) (switched bool) {
	q := p.queues[w.pool]
	switched = q.loaded != "" && q.loaded != modelid.Key(w.Model)
	w.committed, w.interrupted, w.overlapped = w.aged(), false, false
	q.grant(w)
	w.holding, p.last, p.reordered = p.holders.PushBack(w), w.Model, true
	p.addUse(w)
	p.move(w.pool)
	p.noteStep(w)
	return switched
}

// invalidateSurvey has each pool run one request at a time until the next survey.
func (p *policy) invalidateSurvey() { p.changes++ }

func (p *policy) trusted() bool { return p.covered == p.changes }

// move notes that the pool's least recently used model may no longer be the survey's.
func (p *policy) move(pool string) {
	p.moves++
	p.moved[pool] = p.moves
}

// moment is how far the policy had come when a survey began.
type moment struct{ changes, moves uint64 }

func (p *policy) moment() moment { return moment{p.changes, p.moves} }

// observe takes in a survey.
func (p *policy) observe(survey Survey, began moment, now time.Time) {
	samePools := (survey.Whole == nil) == (p.survey.Whole == nil) && maps.Equal(survey.Kinds, p.survey.Kinds)
	p.survey, p.covered, p.ordered = survey, began.changes, began.moves
	if !samePools {
		p.regroup(now)
	}
}

// regroup sorts everyone into the pools of a new survey.
func (p *policy) regroup(now time.Time) {
	waiters := p.byArrival(now)
	p.queues, p.uses, p.reordered = map[string]*queue{}, nil, true
	p.queueOf(p.survey.Kind(p.last).Pool).loaded = modelid.Key(p.last)
	for _, w := range waiters {
		w.pool = p.survey.Kind(w.Model).Pool
		p.queueOf(w.pool).push(w, now)
	}
	for w := range each(&p.holders) {
		w.pool = p.survey.Kind(w.Model).Pool
		p.addUse(w)
		p.move(w.pool)
	}
}

// awaitsLoad reports whether the first of a pool waits for something that only a survey will show.
func (p *policy) awaitsLoad(now time.Time) bool {
	return slices.ContainsFunc(p.firsts(now), func(w *waiter) bool {
		return slices.ContainsFunc(p.blocks(w), func(b block) bool {
			leaseLoads := b.reason == client.WaitLease && w.Work != nil && b.use.key == p.survey.Key(w.Model) && !p.isLoaded(w.Model)
			return leaseLoads || b.reason == client.WaitLoad || b.reason == client.WaitUnknown ||
				(b.reason == client.WaitNPU && !p.isLoaded(b.use.key))
		})
	})
}

// ranked lists every waiter, next first, and numbers their positions.
func (p *policy) ranked(now time.Time) []*waiter {
	var order []*waiter
	for _, pool := range slices.Sorted(maps.Keys(p.queues)) {
		order = merge(order, p.queues[pool].ranked(now))
	}
	for i, w := range order {
		w.position = i + 1
	}
	p.reordered, p.numberedAt = false, now
	return order
}

func (p *policy) byArrival(now time.Time) []*waiter {
	waiters := p.ranked(now)
	slices.SortFunc(waiters, func(a, b *waiter) int { return cmp.Compare(a.arrival, b.arrival) })
	return waiters
}

// positionOf may be 10 µs out of date for each waiter, so that numbering a long queue stays a small share of the time.
func (p *policy) positionOf(w *waiter, now time.Time) int {
	waiting := p.waiting() + p.deferred.Len()
	if since := now.Sub(p.numberedAt); since >= time.Second || (p.reordered && since >= time.Duration(waiting)*10*time.Microsecond) {
		p.everyWaiter(now)
	}
	return min(w.position, waiting)
}

// byRank orders the waiters of different pools.
func byRank(a, b *waiter) int {
	class := func(w *waiter) int {
		switch {
		case w.aged():
			return 0
		case w.Priority == client.Interactive:
			return 1
		}
		return 2
	}
	return cmp.Or(cmp.Compare(class(a), class(b)), cmp.Compare(a.arrival, b.arrival))
}

// merge keeps the order within each list.
func merge(a, b []*waiter) []*waiter {
	merged := make([]*waiter, 0, len(a)+len(b))
	for len(a) > 0 && len(b) > 0 {
		if byRank(a[0], b[0]) > 0 {
			a, b = b, a
		}
		merged, a = append(merged, a[0]), a[1:]
	}
	return append(append(merged, a...), b...)
}
