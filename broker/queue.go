package broker

import (
	"container/list"
	"time"

	"gaiad/client"
)

const (
	// ageLimit is the wait after which a request goes before all that have waited less.
	ageLimit = 600 * time.Second
	// maxOvertakes is how many requests for the loaded model may pass the oldest of their priority.
	maxOvertakes = 8
)

// queue ranks waiters: aged ones, then by priority, then the loaded model, then by arrival.
// It does no I/O and reads no clock. Joining, leaving and popping take constant time.
type queue struct {
	aged                    list.List // in order of arrival
	interactive, background class
	loaded                  string // the model of the last grant
	arrivals                uint64

	changed    bool // since positions were last numbered
	numberedAt time.Time
}

// class holds the waiters of one priority that have not aged.
type class struct {
	all       list.List
	byModel   map[string]*list.List
	overtakes int // of the oldest, by requests for the loaded model
}

// place is a waiter's part of the queue's bookkeeping.
type place struct {
	joined   time.Time
	arrival  uint64
	position int
	inOrder  *list.Element // in aged, or in its class; nil when not queued
	inModel  *list.Element // nil once aged
}

func (q *queue) len() int { return q.aged.Len() + q.interactive.all.Len() + q.background.all.Len() }

func (q *queue) classOf(w *waiter) *class {
	if w.Priority == client.Interactive {
		return &q.interactive
	}
	return &q.background
}

func (q *queue) push(w *waiter, now time.Time) {
	q.age(now)
	q.arrivals++
	w.joined, w.arrival, q.changed = now, q.arrivals, true
	own := q.classOf(w)
	own.push(w)

	// The newcomer is the last of its kind, so counting gives its position.
	w.position = q.aged.Len() + own.all.Len()
	if favoured := own.favoured(q.loaded); favoured != nil && w.Model == q.loaded {
		w.position = q.aged.Len() + favoured.Len()
	}
	if own == &q.background {
		w.position += q.interactive.all.Len()
	}
}

// remove does nothing for a waiter that is not queued.
func (q *queue) remove(w *waiter) {
	switch {
	case w.inModel != nil:
		q.classOf(w).remove(w)
	case w.inOrder != nil:
		q.aged.Remove(w.inOrder)
		w.inOrder = nil
	}
	q.changed = true
}

// next returns the waiter that ranks first, or nil.
func (q *queue) next(now time.Time) *waiter {
	q.age(now)
	for _, candidates := range []*list.List{
		&q.aged,
		q.interactive.favoured(q.loaded), &q.interactive.all,
		q.background.favoured(q.loaded), &q.background.all,
	} {
		if w := front(candidates); w != nil {
			return w
		}
	}
	return nil
}

// grant takes out the waiter that next returned, as the new user of the slot.
func (q *queue) grant(w *waiter) {
	if own := q.classOf(w); w.inModel != nil && w != front(&own.all) {
		own.overtakes++
	}
	q.remove(w)
	q.loaded = w.Model
}

// ranked lists every waiter, next first, and numbers their positions.
func (q *queue) ranked(now time.Time) []*waiter {
	q.age(now)
	order := make([]*waiter, 0, q.len())
	add := func(from *list.List, wanted func(*waiter) bool) {
		for element := from.Front(); element != nil; element = element.Next() {
			if w := element.Value.(*waiter); wanted(w) {
				order = append(order, w)
				w.position = len(order)
			}
		}
	}
	everyone := func(*waiter) bool { return true }
	add(&q.aged, everyone)
	for _, c := range []*class{&q.interactive, &q.background} {
		favoured := c.favoured(q.loaded)
		if favoured != nil {
			add(favoured, everyone)
		}
		add(&c.all, func(w *waiter) bool { return favoured == nil || w.Model != q.loaded })
	}
	q.changed, q.numberedAt = false, now
	return order
}

// positionOf may be 10 µs out of date for each waiter, so that numbering a long queue stays a small share of the time.
func (q *queue) positionOf(w *waiter, now time.Time) int {
	q.age(now)
	if q.changed && now.Sub(q.numberedAt) >= time.Duration(q.len())*10*time.Microsecond {
		q.ranked(now)
	}
	return min(w.position, q.len())
}

// age moves those who have waited too long out of their classes.
func (q *queue) age(now time.Time) {
	for {
		oldest := front(&q.interactive.all)
		if other := front(&q.background.all); oldest == nil || (other != nil && other.arrival < oldest.arrival) {
			oldest = other
		}
		if oldest == nil || now.Sub(oldest.joined) < ageLimit {
			return
		}
		q.remove(oldest)
		oldest.inOrder = q.aged.PushBack(oldest)
	}
}

// favoured returns the waiters that go first because their model is loaded, or nil.
func (c *class) favoured(loaded string) *list.List {
	if c.overtakes >= maxOvertakes {
		return nil
	}
	return c.byModel[loaded]
}

func (c *class) push(w *waiter) {
	if c.byModel == nil {
		c.byModel = map[string]*list.List{}
	}
	if c.byModel[w.Model] == nil {
		c.byModel[w.Model] = list.New()
	}
	w.inOrder, w.inModel = c.all.PushBack(w), c.byModel[w.Model].PushBack(w)
}

func (c *class) remove(w *waiter) {
	if w == front(&c.all) {
		c.overtakes = 0
	}
	sameModel := c.byModel[w.Model]
	c.all.Remove(w.inOrder)
	sameModel.Remove(w.inModel)
	w.inOrder, w.inModel = nil, nil
	if sameModel.Len() == 0 {
		delete(c.byModel, w.Model)
	}
}

func front(waiters *list.List) *waiter {
	if waiters == nil || waiters.Len() == 0 {
		return nil
	}
	return waiters.Front().Value.(*waiter)
}
