package broker

import (
	"maps"
	"slices"
	"time"

	"gaiad/client"
	"gaiad/internal/clock"
	"gaiad/internal/metrics"
)

const keptTurns = 256

// record is the slot's past, for the metrics and the timeline. Like queue, it reads no clock.
type record struct {
	interactive, background  timings
	switches                 uint64
	interruptions, overflows uint64
	turns                    []client.SlotTurn // a ring
	ended                    int
}

type timings struct{ wait, hold metrics.Histogram }

func (r *record) of(priority client.Priority) *timings {
	if priority == client.Interactive {
		return &r.interactive
	}
	return &r.background
}

// How a turn can end.
const (
	released    = "released"
	revoked     = "revoked"
	interrupted = "interrupted"
	overflowed  = "overflowed"
)

func (r *record) end(w *waiter, now time.Time, ending string) {
	r.of(w.Priority).hold.Observe(now.Sub(w.lease.granted))
	switch ending {
	case interrupted:
		r.interruptions++
	case overflowed:
		r.overflows++
	}
	if len(r.turns) < keptTurns {
		r.turns = append(r.turns, client.SlotTurn{})
	}
	r.turns[r.ended%keptTurns] = w.turn(now, ending)
	r.ended++
}

func (w *waiter) turn(now time.Time, ending string) client.SlotTurn {
	l := w.lease
	turn := client.SlotTurn{
		SlotUser: l.user(), GrantedAt: clock.Seconds(l.granted),
		WaitedSeconds: seconds(l.waited), HeldSeconds: seconds(now.Sub(l.granted)), Ending: ending,
		Request: w.arrival, Pool: w.pool, Shared: w.Work != nil, WaitedFor: l.waitedFor,
	}
	if ending == interrupted {
		turn.InterruptedBy = l.interruptedBy
	}
	return turn
}

// Turns lists the latest stays in the slot in the order in which they ended, and then those that are going on.
func (b *Broker) Turns() []client.SlotTurn {
	b.mu.Lock()
	defer b.unlock()
	past := &b.record
	turns := make([]client.SlotTurn, 0, len(past.turns)+1)
	for i := past.ended - len(past.turns); i < past.ended; i++ {
		turns = append(turns, past.turns[i%keptTurns])
	}
	for w := range each(&b.policy.holders) {
		turns = append(turns, w.turn(time.Now(), ""))
	}
	return turns
}

// Measure adds the slot's metrics to a page.
func (b *Broker) Measure(page *metrics.Page) {
	b.mu.Lock()
	past, waiting, holders := b.record, b.policy.waiting()+b.policy.deferred.Len(), b.policy.holders.Len()
	byReason, now := map[client.WaitReason]int{}, time.Now()
	for _, w := range b.policy.everyWaiter(now) {
		reason, _ := b.policy.why(w)
		byReason[reason]++
	}
	b.unlock()

	page.Gauge("slot_held", "1 while someone holds the model slot.").Value(float64(min(holders, 1)))
	page.Gauge("slot_holders", "Requests and leases that hold the model slot.").Value(float64(holders))
	reasons := page.Gauge("slot_waiting_for", "Requests in the queue, by what they wait for.")
	for _, reason := range slices.Sorted(maps.Keys(reasonTexts)) {
		reasons.Value(float64(byReason[reason]), "reason", string(reason))
	}
	reruns := page.Counter("slot_reruns_total", "Requests that were queued again, after an interruption or a full shared context.")
	reruns.Value(float64(past.interruptions), "cause", interrupted)
	reruns.Value(float64(past.overflows), "cause", overflowed)
	page.Gauge("slot_waiting", "Requests in the queue for the model slot.").Value(float64(waiting))
	page.Counter("model_switches_total", "Grants of the slot for another model than the grant before in its pool.").
		Value(float64(past.switches))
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
