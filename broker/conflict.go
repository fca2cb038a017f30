package broker

import (
	"container/list"
	"slices"

	"gaiad/client"
)

const (
	maxInterruptions = 2
	// longRead is the most unread tokens with which background work runs beside a person's. While the server reads a prompt,
	// every other answer gets only one token for each batch.
	longRead = 1024
)

// use is the holders of one model.
type use struct {
	key     string
	holders list.List // in order of grant
	demand
}

// demand is what requests take of a model.
type demand struct {
	seats, background int
	leases, exclusive int // the plain leases; and those of them that are loads and unloads
	tokens            int // of the prompts and the reservations
	alone             int // requests
}

func (d *demand) add(w *waiter, sign int) {
	d.seats += sign
	if w.Priority != client.Interactive {
		d.background += sign
	}
	switch {
	case w.Work == nil && w.ownWork:
		d.leases, d.exclusive = d.leases+sign, d.exclusive+sign
	case w.Work == nil:
		d.leases += sign
	case w.Work.Alone:
		d.alone += sign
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
	by     *waiter
}

func (p *policy) blocks(w *waiter) (blocks []block) {
	for _, u := range p.uses {
		if reason := p.conflict(w, u); reason != "" {
			blocks = append(blocks, block{u, reason, front(&u.holders)})
		}
	}
	return append(blocks, p.runBlocks(w)...)
}

// conflict says why w cannot run beside the holders of one model. It is empty if w can.
func (p *policy) conflict(w *waiter, u *use) client.WaitReason {
	wanted, held := p.survey.Kind(w.Model), p.survey.Kind(u.key)
	samePool, bothNPU := wanted.Pool == held.Pool, wanted.NPU && held.NPU
	unknown := wanted.Pool == "" || held.Pool == ""
	plain, leased := w.Work == nil, u.leases > 0
	switch {
	case plain && leased:
		return client.WaitLease
	case (plain || leased) && p.sharesLease(w, u):
		return p.lackOfRoom(w, u.demand)
	case (plain || leased) && (samePool || bothNPU || unknown):
		return client.WaitLease
	case unknown:
		return client.WaitUnknown
	case p.survey.Key(w.Model) == u.key:
		return p.lackOfRoom(w, u.demand)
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

// sharesLease reports whether a client's plain lease and other work can be on one model.
// It must be loaded, and have seats to keep them apart.
func (p *policy) sharesLease(w *waiter, u *use) bool {
	all := u.demand
	all.add(w, 1)
	model, _ := p.survey.Find(w.Model)
	return all.exclusive == 0 && p.survey.Key(w.Model) == u.key && p.isLoaded(w.Model) && model.Numbered && model.Seats > 1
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
func (p *policy) lackOfRoom(w *waiter, others demand) client.WaitReason {
	if others.seats == 0 {
		return ""
	}
	if !p.isLoaded(w.Model) {
		return client.WaitLoad
	}
	model, _ := p.survey.Find(w.Model)
	all := others
	all.add(w, 1)
	yields := w.Priority != client.Interactive && !w.aged()
	switch {
	case all.seats > model.Seats:
		return client.WaitSeats
	case yields && all.background == model.Seats:
		return client.WaitReserved
	case p.overfills(all, w.Model):
		return client.WaitContext
	case yields && model.Numbered && w.readsLong() && others.seats > others.background:
		return client.WaitReading
	}
	return ""
}

// overfills counts a plain lease as three quarters of the context, or more if a request under it was larger.
func (p *policy) overfills(all demand, name string) bool {
	model, _ := p.survey.Find(name)
	return model.Context > 0 && (all.alone > 0 || all.tokens+all.leases*max(model.Context*3/4, p.leased[p.survey.Key(name)]) > model.Context)
}

func (w *waiter) readsLong() bool { return w.Work != nil && w.Work.Unread > longRead }

// readersBeside returns the background work that is reading a long prompt on the model that a person's work has been granted.
func (p *policy) readersBeside(w *waiter) (readers []interruption) {
	if model, _ := p.survey.Find(w.Model); w.Priority != client.Interactive || !model.Numbered {
		return nil
	}
	for holder := range each(&p.useOf(w.Model).holders) {
		if holder.canStop() && holder.readsLong() {
			readers = append(readers, interruption{holder, w})
		}
	}
	return readers
}

func (p *policy) resize(w *waiter, work Work) {
	if w.holding != nil {
		u := p.useOf(w.Model)
		u.add(w, -1)
		defer u.add(w, 1)
	}
	w.Work = &work
}

// grow extends a holder's reservation if it fits, if need be once the work that it returns has stopped.
func (p *policy) grow(w *waiter, answer int) (makeWay []interruption, fits bool) {
	if w.holding == nil || w.Work.Alone {
		return nil, true
	}
	before, after := *w.Work, *w.Work
	after.Answer = answer
	p.resize(w, after)
	u := p.useOf(w.Model)
	staying := u.demand
	for element := u.holders.Back(); staying.seats > 1 && p.overfills(staying, w.Model); element = element.Prev() {
		if element == nil {
			p.resize(w, before)
			return nil, false
		}
		if holder := element.Value.(*waiter); holder != w &&
			(holder.interrupted || (w.Priority == client.Interactive && holder.interruptible())) {
			staying.add(holder, -1)
			makeWay = append(makeWay, interruption{holder, w})
		}
	}
	return makeWay, true
}

// toInterrupt returns the background work that has to stop for w to run, or nothing if that would not be enough.
func (p *policy) toInterrupt(w *waiter, blocks []block) (holders []*waiter) {
	if w.Priority != client.Interactive {
		return nil
	}
	for _, b := range blocks {
		switch b.reason {
		case client.WaitLoad:
			return nil
		case client.WaitSeats, client.WaitContext:
			chosen, enough := p.makeRoom(w, b.use)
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
func (p *policy) makeRoom(w *waiter, u *use) (chosen []*waiter, enough bool) {
	staying := u.demand
	for holder := range each(&u.holders) {
		if holder.interrupted {
			staying.add(holder, -1)
		}
	}
	for element := u.holders.Back(); p.lackOfRoom(w, staying) != ""; element = element.Prev() {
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

func (w *waiter) canStop() bool {
	return w.Work != nil && w.Work.Interruptible && w.Priority != client.Interactive && !w.committed && !w.interrupted
}

// interruptible limits how often work is thrown away, so that it ends. Reading is not: the server keeps what it has read.
func (w *waiter) interruptible() bool { return w.canStop() && w.interruptions < maxInterruptions }

func (p *policy) interrupt(i interruption) {
	i.holder.interrupted = true
	if !i.holder.readsLong() || p.survey.Key(i.holder.Model) != p.survey.Key(i.waiter.Model) {
		i.holder.interruptions++
	}
}

// assignSeat keeps background work and a lease's neighbours out of llama-server's seat 0, so that a conversation's cached
// prompt survives there. GAIA does the same with its own side work. Work that runs again returns to the seat that has its prompt.
func (p *policy) assignSeat(holder *waiter) int {
	model, _ := p.survey.Find(holder.Model)
	if holder.holding == nil || !model.Numbered || !p.trusted() ||
		(holder.Priority == client.Interactive && p.useOf(holder.Model).leases == 0) {
		holder.seat = 0
		return 0
	}
	taken := map[int]bool{0: true}
	for other := range each(&p.useOf(holder.Model).holders) {
		taken[other.seat] = taken[other.seat] || other != holder
	}
	if taken[holder.seat] || holder.seat >= model.Seats {
		holder.seat = model.Seats - 1
	}
	for holder.seat > 0 && taken[holder.seat] {
		holder.seat--
	}
	return holder.seat
}
