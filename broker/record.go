package broker

import (
	"time"

	"gaiad/client"
	"gaiad/internal/clock"
	"gaiad/internal/metrics"
)

const keptTurns = 256

// record is the slot's past, for the metrics and the timeline. Like queue, it reads no clock.
type record struct {
	interactive, background timings
	switches                uint64
	turns                   []client.SlotTurn // a ring
	ended                   int
}

type timings struct{ wait, hold metrics.Histogram }

func (r *record) of(priority client.Priority) *timings {
	if priority == client.Interactive {
		return &r.interactive
	}
	return &r.background
}

func (r *record) end(l *lease, now time.Time, ending string) {
	r.of(l.Priority).hold.Observe(now.Sub(l.granted))
	if len(r.turns) < keptTurns {
		r.turns = append(r.turns, client.SlotTurn{})
	}
	r.turns[r.ended%keptTurns] = l.turn(now, ending)
	r.ended++
}

func (l *lease) turn(now time.Time, ending string) client.SlotTurn {
	return client.SlotTurn{
		SlotUser: l.user(), GrantedAt: clock.Seconds(l.granted),
		WaitedSeconds: seconds(l.waited), HeldSeconds: seconds(now.Sub(l.granted)), Ending: ending,
	}
}

// Turns lists the latest stays in the slot, oldest first. The last may be going on.
func (b *Broker) Turns() []client.SlotTurn {
	b.mu.Lock()
	defer b.mu.Unlock()
	past := &b.record
	turns := make([]client.SlotTurn, 0, len(past.turns)+1)
	for i := past.ended - len(past.turns); i < past.ended; i++ {
		turns = append(turns, past.turns[i%keptTurns])
	}
	if b.holder != nil {
		turns = append(turns, b.holder.turn(time.Now(), ""))
	}
	return turns
}

// Measure adds the slot's metrics to a page.
func (b *Broker) Measure(page *metrics.Page) {
	b.mu.Lock()
	past, waiting, held := b.record, b.queue.len(), 0.0
	if b.holder != nil {
		held = 1
	}
	b.mu.Unlock()

	page.Gauge("slot_held", "1 while someone holds the model slot.").Value(held)
	page.Gauge("slot_waiting", "Requests in the queue for the model slot.").Value(float64(waiting))
	page.Counter("model_switches_total", "Grants of the slot for another model than the grant before.").Value(float64(past.switches))
	priorities := []client.Priority{client.Interactive, client.Background}
	waits := page.Histogram("slot_wait_seconds", "Time in the queue before a grant of the slot.")
	for _, priority := range priorities {
		waits.Distribution(past.of(priority).wait, "priority", string(priority))
	}
	holds := page.Histogram("slot_hold_seconds", "Time for which the slot was held.")
	for _, priority := range priorities {
		holds.Distribution(past.of(priority).hold, "priority", string(priority))
	}
}
