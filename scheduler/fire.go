package scheduler

import (
	"maps"
	"slices"
	"time"

	"gaiad/internal/plain"
	"gaiad/scheduler/internal/store"
)

const (
	// editSlack covers an editor that empties the file before it writes it.
	editSlack = 5 * time.Second
	// minSetBack is the smallest step back that counts as a change of the clock.
	minSetBack = time.Minute
)

// timers is the state of firing.
type timers struct {
	armed  map[string]*timer // of the jobs that are ours to fire
	edited map[string]bool   // jobs that we saw paused or with another cron, which have therefore missed nothing
	since  time.Time         // due times after this are ours to run; zero if another scheduler could have run them
	used   bool              // there has been a job
}

// carryOver keeps the timers of the jobs whose times are unchanged.
func (t *timers) carryOver(before, after map[string]*job) {
	armed, edited := make(map[string]*timer, len(t.armed)), map[string]bool{}
	for name, j := range after {
		old := before[name]
		switch {
		case old == nil || old.Problem != nil:
			continue
		case !old.Enabled || old.Cron != j.Cron || !old.At.Equal(j.At):
			edited[name] = true
		case old.CreatedAt.Equal(j.CreatedAt) && old.ResumedAt.Equal(j.ResumedAt):
			armed[name] = t.armed[name]
			if t.edited[name] {
				edited[name] = true
			}
		}
	}
	t.armed, t.edited = armed, edited
	t.used = t.used || len(after) > 0
}

// resetTimers has every timer armed again, as at a start.
func (s *Scheduler) resetTimers() {
	if s.timers.since.IsZero() {
		return
	}
	clear(s.timers.armed)
	clear(s.timers.edited)
	s.timers.since, s.stale = time.Time{}, true
}

func (s *Scheduler) noticeClockSetBack(now time.Time) {
	lastPoll := time.UnixMicro(s.lastPoll.Swap(now.UnixMicro()))
	if back := lastPoll.Sub(now); back > minSetBack && len(s.jobs) > 0 {
		s.options.Events.Warn("schedule.clock", "", "the clock was set back by %s; no schedule runs a due time again", plain.Duration(back))
		s.resetTimers()
	}
}

// timerOf returns a job's timer, which it arms if need be, or nil if the job is not ours to fire.
func (s *Scheduler) timerOf(j *job, now time.Time) *timer {
	if !j.active() || (j.inFile && s.sync.lock == nil) {
		delete(s.timers.armed, j.Name)
		return nil
	}
	if s.timers.armed[j.Name] == nil {
		since, notBefore := s.timers.since, time.Time{}
		if since.IsZero() || since.After(now) {
			since = now
		}
		if s.timers.edited[j.Name] {
			notBefore = since
		}
		s.timers.armed[j.Name] = new(arm(j.Entry, s.stateOf(j), s.zone, notBefore, since, now))
		delete(s.timers.edited, j.Name)
	}
	return s.timers.armed[j.Name]
}

// fire decides on every due time that has come, and starts the runs once those decisions are on disk.
func (s *Scheduler) fire(now time.Time) {
	batch := store.Batch{States: map[string]store.State{}}
	advanced := map[string]*timer{}
	for _, name := range slices.Sorted(maps.Keys(s.jobs)) {
		j := s.jobs[name]
		t := s.timerOf(j, now)
		if t == nil {
			continue
		}
		state := s.stateOf(j)
		wasDeferred, mustWait := t.due(now) && state.Deferred.Equal(t.next), defers(s.deferral, j.Once())
		if ((j.Once() || wasDeferred) && s.running[name]) || (wasDeferred && mustWait) { // the end of either starts another pass
			continue
		}
		if !t.due(now) {
			s.wakeBy(t.next)
			continue
		}
		next, decided := t.advance(now, s.running[name])
		if wasDeferred {
			decided = decision{run: decided.through, through: decided.through} // one run stands for them all, however late
		}
		if mustWait && !decided.run.IsZero() {
			state.Deferred = t.next
			batch.States[name] = state
			continue
		}
		advanced[name] = &next
		batch.States[name] = applyDecision(j.Entry, state, decided)
		batch.Runs = append(batch.Runs, decided.records(name, now)...)
	}
	if err := s.save(batch); err != nil {
		s.wakeBy(now.Add(time.Second))
		return
	}
	for name, t := range advanced {
		s.timers.armed[name] = t
		s.wakeBy(t.next)
	}
	for _, run := range batch.Runs {
		if run.Outcome == store.Running {
			s.startRun(s.life, &activeRun{job: s.jobs[run.Schedule], Run: *run})
			continue
		}
		s.options.Events.Warn("schedule.missed", run.Schedule, "schedule %q missed %s, up to %s: %s",
			run.Schedule, plain.Counted(run.Missed, "run"), run.Due.In(s.zone).Format(time.DateTime), run.Error)
	}
}

// records are a decision's entries in the history.
func (d decision) records(name string, now time.Time) (runs []*store.Run) {
	if d.missed > 0 {
		runs = append(runs, &store.Run{Schedule: name, Due: d.lastMissed, StartedAt: now, Outcome: store.Missed, Missed: d.missed, Error: d.why})
	}
	if !d.run.IsZero() {
		runs = append(runs, &store.Run{Schedule: name, Due: d.run, StartedAt: now, Outcome: store.Running})
	}
	return runs
}
