package scheduler

import (
	"time"

	"gaiad/scheduler/internal/schedfile"
	"gaiad/scheduler/internal/store"
)

// job is a schedule, from the file or from our store. It never changes once it is made.
type job struct {
	schedfile.Entry
	inFile bool

	inherited   *store.State // of the entry that it was renamed or copied from, for as long as it has none of its own
	renamedFrom *string
}

func (j *job) active() bool { return j.Enabled && j.Problem == nil }

// makeJobs joins the file's entries and the store's one-time schedules.
func makeJobs(entries map[string]schedfile.Entry, states map[string]store.State) map[string]*job {
	jobs := make(map[string]*job, len(entries))
	for name, entry := range entries {
		jobs[name] = &job{Entry: entry, inFile: true}
	}
	for name, state := range states {
		if once := state.Once; once != nil && (jobs[name] == nil || state.Waiting()) {
			jobs[name] = &job{Entry: schedfile.Entry{
				Name: name, At: once.At, Prompt: once.Prompt, Sink: once.Sink, SinkArgs: once.SinkArgs,
				Enabled: !once.Paused, CreatedAt: state.Created,
			}}
		}
	}
	inheritStates(jobs, states)
	return jobs
}

// stateIn returns the job's state, with any runs that GAIA has made since.
func (j *job) stateIn(states map[string]store.State, now time.Time) store.State {
	var state store.State
	if j.hasState(states) {
		state = states[j.Name]
	} else if j.inherited != nil {
		state = *j.inherited
	}
	state.Created = j.CreatedAt
	return withGAIARuns(j.Entry, state, now)
}

// hasState is false if the state of the job's name belongs to an earlier schedule. A nil job has none.
func (j *job) hasState(states map[string]store.State) bool {
	if j == nil {
		return false
	}
	state, found := states[j.Name]
	return found && (state.Created.IsZero() || state.Created.Equal(j.CreatedAt) || (j.CreatedAt.IsZero() && state.Once == nil))
}

// nextDue is the job's next due time, whoever fires it, or zero if it has none.
func (j *job) nextDue(state store.State, zone *time.Location, now time.Time) time.Time {
	switch {
	case !j.active() || fired(j.Entry, state):
		return time.Time{}
	case j.Once():
		return j.At
	}
	return j.Expr.Next(latest(now, state.Through), zone)
}

func (j *job) aheadOfClock(state store.State, now time.Time) bool {
	return j.active() && !j.Once() && state.Through.Sub(now) > minSetBack
}

func anyNeedsLock(jobs map[string]*job) bool {
	for _, j := range jobs {
		if j.inFile && j.active() && !fired(j.Entry, store.State{}) {
			return true
		}
	}
	return false
}

// rebuildJobs follows a change to the file or to the store's schedules.
func (s *Scheduler) rebuildJobs() {
	jobs := makeJobs(s.sync.contents.Entries, s.store.States)
	s.saveInherited(jobs)
	s.warnOfUnmatched(jobs)
	s.timers.carryOver(s.jobs, jobs)
	s.jobs, s.stale = jobs, true

	needsLock, problem := anyNeedsLock(jobs), ""
	if needsLock && s.zoneErr != nil {
		problem = "schedules are not running: " + unknownZone(s.zoneErr).Error()
	}
	s.problems.set(zoneProblem, problem)
	s.sync.wantsLock = needsLock && s.zoneErr == nil
}
