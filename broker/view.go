package broker

import (
	"cmp"
	"time"

	"gaiad/client"
)

var reasonTexts = map[client.WaitReason]string{
	client.WaitLease:    "a plain lease is in the way",
	client.WaitLoad:     "a model is being loaded",
	client.WaitEviction: "loading this model would evict one in use",
	client.WaitNPU:      "the NPU is in use for another model",
	client.WaitSeats:    "the model is answering all the requests it can",
	client.WaitReserved: "the last seat is reserved for interactive work",
	client.WaitContext:  "its prompt and answer do not fit in the context beside those in progress",
	client.WaitUnknown:  "the server has not said what can run together",
	client.WaitReading:  "reading a long prompt would hold up a person's answer",
	client.WaitRun:      "a person's run is between two of its steps",
	client.WaitQueue:    "others are ahead",
	client.WaitPause:    "gaiad is paused",
	client.WaitBattery:  "the battery is low, so it waits for mains power",
}

// why says what w waits for, and names a holder in its way, or the latest of a run that is between two steps.
// There is always one, unless w is deferred.
func (p *policy) why(w *waiter) (client.WaitReason, *waiter) {
	if w.deferred != nil {
		return p.deferral, nil
	}
	if blocks := p.blocks(w); len(blocks) > 0 {
		return blocks[0].reason, blocks[0].by
	}
	ahead := front(&p.holders)
	for _, r := range p.runs {
		ahead = cmp.Or(ahead, r.latest)
	}
	return client.WaitQueue, ahead
}

// Queue shows who holds the slot and who waits for it.
func (b *Broker) Queue() client.Queue {
	b.mu.Lock()
	defer b.unlock()
	now := time.Now()
	view := client.Queue{Waiting: make([]client.SlotWaiter, 0, b.policy.waiting())}
	for _, w := range b.policy.everyWaiter(now) {
		reason, _ := b.policy.why(w)
		view.Waiting = append(view.Waiting, client.SlotWaiter{
			SlotUser: w.user(), WaitedSeconds: seconds(now.Sub(w.joined)),
			WaitsFor: reason, Reason: reasonTexts[reason], Interruptions: w.interruptions,
		})
	}
	for w := range each(&b.policy.holders) {
		holder := client.SlotHolder{
			SlotUser: w.user(), Renewable: w.renewable, Shared: w.Work != nil, Interruptions: w.interruptions,
			HeldForSeconds: seconds(now.Sub(w.lease.granted)), ExpiresInSeconds: seconds(w.lease.expires.Sub(now)),
		}
		if model, _ := b.policy.survey.Find(w.Model); model.Numbered { // no other server says how far it has read
			holder.Reading = w.readsLong()
		}
		view.Holders = append(view.Holders, holder)
		if view.Active == nil || !holder.Shared {
			view.Active = &holder
		}
	}
	if b.policy.last != "" {
		view.LoadedModel, view.LastActivitySecondsAgo = new(b.policy.last), new(seconds(now.Sub(b.lastActivity)))
	}
	return view
}

func seconds(d time.Duration) float64 {
	return float64(max(d, 0).Round(time.Millisecond).Milliseconds()) / 1000
}
