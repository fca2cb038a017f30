package scheduler

import (
	"gaiad/scheduler/internal/store"
)

// A state is stored under its schedule's name, and a person can rename or copy an entry in the file.
// The entry's created_at, which is exact to the microsecond, then says which state is its own.

// inheritStates gives a renamed entry its whole state, and a copied one the options of the original.
func inheritStates(jobs map[string]*job, states map[string]store.State) {
	byCreated := map[int64]string{}
	for name, state := range states {
		created := state.Created.UnixMicro()
		_, taken := byCreated[created]
		if state.Once == nil && !state.Created.IsZero() && (!taken || !jobs[name].hasState(states)) {
			byCreated[created] = name
		}
	}
	for _, j := range jobs {
		source, found := byCreated[j.CreatedAt.UnixMicro()]
		if !found || j.hasState(states) {
			continue
		}
		state := states[source]
		if !jobs[source].hasState(states) {
			j.inherited, j.renamedFrom = &state, &source
		} else if state.Options != (store.Options{}) {
			j.inherited = &store.State{Created: state.Created, Options: state.Options}
		}
	}
}

// saveInherited stores each inherited state under its new name.
func (s *Scheduler) saveInherited(jobs map[string]*job) {
	states := map[string]store.State{}
	for _, j := range jobs {
		if j.renamedFrom != nil {
			states[*j.renamedFrom] = store.State{}
		}
	}
	for name, j := range jobs { // after the deletions, as two names may have been swapped
		if j.inherited != nil {
			states[name] = *j.inherited
		}
	}
	_ = s.save(store.Batch{States: states}) // the jobs have them in any case
}

// warnOfUnmatched covers an edit that replaces an agent's entry with one that created_at does not tie to it.
func (s *Scheduler) warnOfUnmatched(jobs map[string]*job) {
	states, anyNew := s.store.States, false
	for name, j := range jobs {
		old := s.jobs[name]
		anyNew = anyNew || (!j.hasState(states) && (old == nil || !old.CreatedAt.Equal(j.CreatedAt)))
	}
	if !anyNew {
		return
	}
	for name, state := range states {
		wasThere := s.jobs == nil || s.jobs[name].hasState(states)
		if state.Agent != "" && wasThere && !jobs[name].hasState(states) {
			s.options.Events.Warn("schedule.unmatched", name, "schedule %q, which had --agent %s, is no longer in %s; "+
				"a new entry in its place runs as a plain chat, unless you add it with `gaiad schedule add --agent`", name, state.Agent, s.file.Path)
		}
	}
}
