package broker

import (
	"container/list"
	"iter"
	"time"

	"gaiad/client"
	"gaiad/internal/modelid"
)

const (
	// ageLimit is the wait after which a request goes before all that have waited less.
	ageLimit = 600 * time.Second
	// maxOvertakes is how many requests for the loaded model may pass the oldest of their priority.
	maxOvertakes = 8
)

// queue ranks the waiters of one pool: aged ones, then by priority, then the loaded model, then by arrival.
// It does no I/O and reads no clock. Joining, leaving and popping take constant time.
type queue struct {
	aged                    list.List // in order of arrival
	interactive, background class
	loaded                  string // the model of the last grant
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

func (p *place) aged() bool { return p.inOrder != nil && p.inModel == nil }

func (q *queue) len() int { return q.aged.Len() + q.interactive.all.Len() + q.background.all.Len() }

func (q *queue) classOf(w *waiter) *class {
	if w.Priority == client.Interactive {
		return &q.interactive
	}
	return &q.background
}

// notAfter counts the waiters that rank before a newcomer of this priority.
func (q *queue) notAfter(priority client.Priority) int {
	if priority == client.Interactive {
		return q.len() - q.background.all.Len()
	}
	return q.len()
}

func (q *queue) push(w *waiter, now time.Time) {
	q.age(now)
	own := q.classOf(w)
	own.push(w)

	// The newcomer is the last of its kind, so counting gives its position.
	w.position = q.aged.Len() + own.all.Len()
	if favoured := own.favoured(q.loaded); favoured != nil && modelid.Key(w.Model) == q.loaded {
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

// firstFor returns the first waiter for one model that has not aged, or nil.
func (q *queue) firstFor(model string) *waiter {
	if w := front(q.interactive.byModel[model]); w != nil {
		return w
	}
	return front(q.background.byModel[model])
}

// grant takes out a waiter as a new user of the slot.
func (q *queue) grant(w *waiter) {
	if own := q.classOf(w); w.inModel != nil && w != front(&own.all) {
		own.overtakes++
	}
	q.remove(w)
	q.loaded = modelid.Key(w.Model)
}

// ranked lists every waiter, next first.
func (q *queue) ranked(now time.Time) []*waiter {
	q.age(now)
	order := make([]*waiter, 0, q.len())
	add := func(from *list.List, wanted func(*waiter) bool) {
		for w := range each(from) {
			if wanted(w) {
				order = append(order, w)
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
		add(&c.all, func(w *waiter) bool { return favoured == nil || modelid.Key(w.Model) != q.loaded })
	}
	return order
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
		oldest.inOrder = insert(&q.aged, oldest)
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
	name := modelid.Key(w.Model)
	if c.byModel[name] == nil {
		c.byModel[name] = list.New()
	}
	w.inOrder, w.inModel = insert(&c.all, w), insert(c.byModel[name], w)
}

func (c *class) remove(w *waiter) {
	if w == front(&c.all) {
		c.overtakes = 0
	}
	sameModel := c.byModel[modelid.Key(w.Model)]
	c.all.Remove(w.inOrder)
	sameModel.Remove(w.inModel)
	w.inOrder, w.inModel = nil, nil
	if sameModel.Len() == 0 {
		delete(c.byModel, modelid.Key(w.Model))
	}
}

// insert keeps the order of arrival. A newcomer belongs at the back, and one that is to run again near the front.
func insert(waiters *list.List, w *waiter) *list.Element {
	if last := waiters.Back(); last == nil || last.Value.(*waiter).arrival < w.arrival {
		return waiters.PushBack(w)
	}
	later := waiters.Front()
	for later.Value.(*waiter).arrival < w.arrival {
		later = later.Next()
	}
	return waiters.InsertBefore(w, later)
}

func each(waiters *list.List) iter.Seq[*waiter] {
	return func(yield func(*waiter) bool) {
		for element := waiters.Front(); element != nil; element = element.Next() {
			if !yield(element.Value.(*waiter)) {
				return
			}
		}
	}
}

func front(waiters *list.List) *waiter {
	if waiters == nil || waiters.Len() == 0 {
		return nil
	}
	return waiters.Front().Value.(*waiter)
}
