package broker

import (
	"cmp"
	"slices"
	"time"

	"gaiad/client"
)

// run is the queries that an agent is answering. Their priority is that of all that the agent asks for meanwhile.
type run struct {
	interactive, background int
	models                  []string // that a person's run has used, and may use again
	latest                  *waiter  // its latest holder
	begun                   bool     // before any deferral, or for a person; it then takes all its steps
}

// BeginRun tells the broker that an agent has begun to answer a query, and returns what tells it of the end. If the agent's only
// run was cancelled, that also ends its waits and leases, and reports true: an agent goes on waiting for a lease that nobody needs.
func (b *Broker) BeginRun(agent string, priority client.Priority) (end func(cancelled bool) (abandoned bool)) {
	b.mu.Lock()
	defer b.unlock()
	b.policy.countRun(agent, priority, 1)
	if b.policy.runs[agent].begun && b.policy.deferred.Len() > 0 { // the agent may answer nobody until its side work is done
		b.policy.readmit(time.Now())
		b.advanceLocked()
	}
	return func(cancelled bool) bool {
		b.mu.Lock()
		defer b.unlock()
		b.policy.countRun(agent, priority, -1)
		abandoned := cancelled && b.policy.runs[agent] == nil
		if abandoned {
			b.evictLocked(agent, "its run was cancelled")
		}
		b.advanceLocked()
		return abandoned
	}
}

func (p *policy) countRun(agent string, priority client.Priority, sign int) {
	r := cmp.Or(p.runs[agent], &run{})
	if priority == client.Interactive {
		r.interactive += sign
	} else {
		r.background += sign
	}
	p.runs[agent] = r
	r.begun = r.begun || r.interactive > 0 || p.deferral == ""
	if r.interactive == 0 {
		r.models = nil
	}
	if r.interactive+r.background == 0 {
		delete(p.runs, agent)
	}
}

// priorityOf overrules what an agent claims, since some call every lease background, and others every one interactive.
func (p *policy) priorityOf(w *waiter) client.Priority {
	switch r := p.runs[w.Holder]; {
	case r == nil:
		return w.Priority
	case r.interactive > 0:
		return client.Interactive
	}
	return client.Background
}

func (p *policy) noteStep(w *waiter) {
	r := p.runs[w.Holder]
	if r == nil || r.interactive == 0 {
		return
	}
	r.latest = w
	if !slices.Contains(r.models, w.Model) {
		r.models = append(r.models, w.Model)
	}
}

// runBlocks keep background work from swapping out the model of a person's run, or taking a lease that its next step would wait for.
func (p *policy) runBlocks(w *waiter) (blocks []block) {
	if w.Priority == client.Interactive || w.aged() {
		return nil
	}
	wanted := p.survey.Kind(w.Model)
	for agent, r := range p.runs {
		for _, model := range r.models {
			key, held := p.survey.Key(model), p.survey.Kind(model)
			mayEvict := wanted.Pool == held.Pool || wanted.Pool == "" || held.Pool == "" || (wanted.NPU && held.NPU)
			if agent != w.Holder && (w.Work == nil || (p.survey.Key(w.Model) != key && mayEvict && !p.isLoaded(w.Model))) {
				blocks = append(blocks, block{&use{key: key}, client.WaitRun, r.latest})
			}
		}
	}
	return blocks
}
