package events

import "sort"

// ring keeps the latest events, up to its size. It grows only as they come.
type ring struct {
	size   int
	events []Event
	oldest int
}

func (r *ring) add(event Event) {
	if len(r.events) < r.size {
		r.events = append(r.events, event)
		return
	}
	r.events[r.oldest] = event
	r.oldest = (r.oldest + 1) % r.size
}

func (r *ring) at(i int) *Event { return &r.events[(r.oldest+i)%len(r.events)] }

func (r *ring) appendAfter(found []Event, id uint64) []Event {
	for i := sort.Search(len(r.events), func(i int) bool { return r.at(i).ID > id }); i < len(r.events); i++ {
		found = append(found, *r.at(i))
	}
	return found
}
