package broker

import (
	"container/list"
	"slices"
	"time"

	"gaiad/client"
)

const (
	maxInterruptions = 2
	// longAnswer is the most tokens that are reserved for an answer with no limit.
	longAnswer = 8192
	// overflowCooldown is how long such answers run alone after a model's context has overflowed.
	overflowCooldown = 10 * time.Minute
)

// use is the holders of one model.
type use struct {
	key     string
	holders list.List // in order of grant
	demand
}

// demand is what requests take of a model.
type demand struct {
	seats, background, leases int
	tokens                    int // of the prompts, and of the answers that have a limit
	unlimited, alone          int // requests
}

func (d *demand) add(w *waiter, sign int) {
	d.seats += sign
	if w.Priority != client.Interactive {
		d.background += sign
	}
	switch {
	case w.Work == nil:
		d.leases += sign
	case w.Work.Alone:
		d.alone += sign
	case w.Work.Answer == NoLimit:
		d.tokens += sign * w.Work.Prompt
		d.unlimited += sign
	default:
		d.tokens += sign * (w.Work.Prompt + w.Work.Answer)
	}
}

func (p *policy) useOf(model string) *use {
	key := p.survey.Key(model)
	if i := slices.IndexFunc(p.uses, func(u *use) bool { return u.key == key }); i >= 0 {
		return p.uses[i]
	}
	return nil
}

func (p *policy) addUse(w *waiter) {
	u := p.useOf(w.Model)
	if u == nil {
		u = &use{key: p.survey.Key(w.Model)}
		p.uses = append(p.uses, u)
	}
	if first := front(&u.holders); first != nil {
		first.overlapped, w.overlapped = true, true // any others know already
	}
	w.inUse = u.holders.PushBack(w)
	u.add(w, 1)
}

func (p *policy) dropUse(w *waiter) {
	u := p.useOf(w.Model)
	u.holders.Remove(w.inUse)
	u.add(w, -1)
	p.uses = slices.DeleteFunc(p.uses, func(u *use) bool { return u.seats == 0 })
}

// block is one reason why a waiter cannot run.
type block struct {
	use    *use
	reason client.WaitReason
}

func (p *policy) blocks(w *waiter, now time.Time) (blocks []block) {
	for _, u := range p.uses {
		if reason := p.conflict(w, u, now); reason != "" {
			blocks = append(blocks, block{u, reason})
		}
	}
	return blocks
}

// conflict says why w cannot run beside the holders of one model. It is empty if w can.
func (p *policy) conflict(w *waiter, u *use, now time.Time) client.WaitReason {
	wanted, held := p.survey.Kind(w.Model), p.survey.Kind(u.key)
	samePool, bothNPU := wanted.Pool == held.Pool, wanted.NPU && held.NPU
	unknown := wanted.Pool == "" || held.Pool == ""
	plain, leased := w.Work == nil, u.leases > 0
	switch {
	case plain && leased, (plain || leased) && (samePool || bothNPU || unknown):
		return client.WaitLease
	case unknown:
		return client.WaitUnknown
	case p.survey.Key(w.Model) == u.key:
		return p.lackOfRoom(w, u.demand, now)
	case bothNPU && (!p.isLoaded(w.Model) || !p.isLoaded(u.key)):
		return client.WaitNPU
	case !samePool:
		return ""
	case p.survey.Places[held.Pool] < 2:
		return client.WaitEviction
	case !p.isLoaded(u.key):
		return client.WaitLoad
	case p.isLoaded(w.Model) || p.nextEvicted(held.Pool) == "":
		return ""
	case p.moved[held.Pool] > p.ordered:
		return client.WaitLoad
	case p.nextEvicted(held.Pool) == u.key:
		return client.WaitEviction
	}
	return ""
}

func (p *policy) isLoaded(model string) bool {
	_, listed := p.survey.Find(model)
	return listed && p.trusted()
}

// nextEvicted is the model that a load in the pool would evict, or "". Lemonade takes the least recently used, busy or not.
func (p *policy) nextEvicted(pool string) (name string) {
	count := 0
	for _, loaded := range p.survey.Loaded {
		if p.survey.Kind(loaded.Name).Pool != pool {
			continue
		}
		count++
		if name == "" && !loaded.Pinned {
			name = loaded.Name
		}
	}
	if count < p.survey.Places[pool] {
		return ""
	}
	return name
}

// lackOfRoom says why w does not fit on its own model beside others.
func (p *policy) lackOfRoom(w *waiter, others demand, now time.Time) client.WaitReason {
	if others.seats == 0 {
		return ""
	}
	if !p.isLoaded(w.Model) {
		return client.WaitLoad
	}
	model, _ := p.survey.Find(w.Model)
	answer := min(longAnswer, model.Context/(model.Seats+1))
	if now.Before(p.crowded[p.survey.Key(w.Model)]) {
		answer = model.Context
	}
	all := others
	all.add(w, 1)
	switch {
	case all.seats > model.Seats:
		return client.WaitSeats
	case w.Priority != client.Interactive && !w.aged() && all.background == model.Seats:
		return client.WaitReserved
	case model.Context > 0 && (all.alone > 0 || all.tokens+all.unlimited*answer > model.Context):
		return client.WaitContext
	}
	return ""
}

// toInterrupt returns the background work that has to stop for w to run, or nothing if that would not be enough.
func (p *policy) toInterrupt(w *waiter, blocks []block, now time.Time) (holders []*waiter) {
	if w.Priority != client.Interactive {
		return nil
	}
	for _, b := range blocks {
		switch b.reason {
		case client.WaitLoad:
			return nil
		case client.WaitSeats, client.WaitContext:
			chosen, enough := p.makeRoom(w, b.use, now)
			if !enough {
				return nil
			}
			holders = append(holders, chosen...)
		default:
			if !p.trusted() && (b.reason == client.WaitUnknown || b.reason == client.WaitNPU) {
				return nil // the survey that is on its way may show that there is no need
			}
			for holder := range each(&b.use.holders) {
				if !holder.interruptible() && !holder.interrupted {
					return nil
				}
				holders = append(holders, holder)
			}
		}
	}
	return slices.DeleteFunc(holders, func(holder *waiter) bool { return holder.interrupted })
}

// makeRoom chooses the latest holders, which have the least work to lose.
func (p *policy) makeRoom(w *waiter, u *use, now time.Time) (chosen []*waiter, enough bool) {
	staying := u.demand
	for holder := range each(&u.holders) {
		if holder.interrupted {
			staying.add(holder, -1)
		}
	}
	for element := u.holders.Back(); p.lackOfRoom(w, staying, now) != ""; element = element.Prev() {
		if element == nil {
			return nil, false
		}
		if holder := element.Value.(*waiter); holder.interruptible() {
			staying.add(holder, -1)
			chosen = append(chosen, holder)
		}
	}
	return chosen, true
}

func (w *waiter) interruptible() bool {
	return w.Work != nil && w.Work.Interruptible && w.Priority != client.Interactive &&
		!w.committed && !w.interrupted && w.interruptions < maxInterruptions
}

func (p *policy) interrupt(holder *waiter) {
	holder.interrupted = true
	holder.interruptions++
}

// overflowed takes in a server's error, and reports whether sharing the context can have caused it.
func (p *policy) overflowed(holder *waiter, now time.Time) bool {
	model, _ := p.survey.Find(holder.Model)
	if !holder.overlapped || model.Context == 0 {
		return false
	}
	p.crowded[p.survey.Key(holder.Model)] = now.Add(overflowCooldown)
	p.invalidateSurvey() // it may have been loaded again, with a smaller context
	return true
}

// assignSeat keeps background work out of llama-server's seat 0, so that a conversation's
// cached prompt survives there. GAIA does the same with its own side work.
func (p *policy) assignSeat(holder *waiter) int {
	model, _ := p.survey.Find(holder.Model)
	if holder.holding == nil || holder.Priority == client.Interactive || !model.Numbered || !p.trusted() {
		return 0
	}
	taken := map[int]bool{}
	for other := range each(&p.useOf(holder.Model).holders) {
		taken[other.seat] = other != holder
	}
	holder.seat = model.Seats - 1
	for holder.seat > 0 && taken[holder.seat] {
		holder.seat--
	}
	return holder.seat
}
