package scheduler

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/remedy"
	"gaiad/scheduler/internal/cron"
	"gaiad/scheduler/internal/shared"
	"gaiad/scheduler/internal/sink"
	"gaiad/scheduler/internal/store"
)

const (
	upcomingShown = 5
	nextRunsShown = 3
)

// summary is what can be read without the lock.
type summary struct {
	clock    client.Clock
	upcoming []client.DueSchedule
}

func (s *Scheduler) summarizeLocked(now time.Time) {
	var sum summary
	ahead, undelivered := 0, s.undeliveredLocked()
	for name, j := range s.jobs {
		state := s.stateLocked(j.Entry)
		next := s.nextLocked(j, state, now)
		if !next.IsZero() {
			sum.upcoming = append(sum.upcoming, client.DueSchedule{Name: name, Due: next})
		}
		if !next.IsZero() || s.running[name] || undelivered[name] != "" {
			sum.clock.PendingJobs++
		}
		if j.Problem != nil || state.Failures > 0 {
			sum.clock.FailedJobs++
		}
		if aheadOfClock(j, state, now) {
			ahead++
			s.wakeByLocked(state.Through)
		}
	}
	slices.SortFunc(sum.upcoming, func(a, b client.DueSchedule) int { return cmp.Or(a.Due.Compare(b.Due), cmp.Compare(a.Name, b.Name)) })
	sum.upcoming = slices.Clone(sum.upcoming[:min(len(sum.upcoming), upcomingShown)])
	trouble := ""
	if ahead > 0 {
		trouble = "the clock was set back, and it has to catch up with " + count(ahead, "schedule") + "; see `gaiad schedule list`"
	}
	s.troubleLocked(clockTrouble, trouble)
	sum.clock.Waiting = cmp.Or(s.troubles[:]...)
	s.summary.Store(&sum)
}

// undeliveredLocked gives, for each schedule with an answer still to be delivered, why it was not.
func (s *Scheduler) undeliveredLocked() map[string]string {
	reasons := map[string]string{}
	if s.store != nil {
		for _, run := range s.store.Runs {
			if run.Delivery == client.DeliveryPending && run.DeliveryError != "" {
				reasons[run.Schedule] = run.DeliveryError
			}
		}
	}
	return reasons
}

func aheadOfClock(j *job, state store.State, now time.Time) bool {
	return j.live() && !j.Once() && state.Through.Sub(now) > setBack
}

// nextLocked is a job's next due time, whoever fires it, or zero if it has none.
func (s *Scheduler) nextLocked(j *job, state store.State, now time.Time) time.Time {
	switch {
	case !j.live() || fired(j.Entry, state):
		return time.Time{}
	case j.Once():
		return j.At
	case j.timer != nil:
		return j.timer.next
	}
	next := j.Expr.Next(now, s.zone)
	s.wakeByLocked(next) // to keep the summary true
	return next
}

func (s *Scheduler) describeLocked(j *job, now time.Time) client.Schedule {
	state := s.stateLocked(j.Entry)
	debt := owed(j.Entry, state)
	described := client.Schedule{
		Name: j.Name, State: client.ScheduleEnabled, Running: s.running[j.Name], Cron: j.Cron, At: j.At, Prompt: j.Prompt, Skill: j.Skill,
		Sink: j.Sink, SinkArgs: sink.Public(j.SinkArgs), Agent: state.Agent, TimeoutSeconds: cmp.Or(state.Limit, defaultLimit).Seconds(),
		CreatedAt: j.CreatedAt, NextRuns: []time.Time{}, LastRun: latest(j.LastRun, state.LastRun),
		FailedRuns: state.Failures, LastError: state.LastError,
		MissedCount: j.MissedCount + debt.Count, MissedAtLeast: j.MissedAtLeast || debt.AtLeast, LastMissed: latest(j.LastMissed, debt.Last),
	}
	switch {
	case j.Problem != nil:
		described.State, described.Problem = client.ScheduleInvalid, j.Problem.Error()
		return described
	case fired(j.Entry, state):
		described.State = client.ScheduleDone
	case !j.Enabled:
		described.State = client.SchedulePaused
	}
	for next := s.nextLocked(j, state, now); !next.IsZero() && len(described.NextRuns) < nextRunsShown; next = j.Expr.Next(next, s.zone) {
		described.NextRuns = append(described.NextRuns, next)
	}
	described.Notes = s.notesLocked(j, state, now)
	return described
}

func (s *Scheduler) notesLocked(j *job, state store.State, now time.Time) []string {
	notes := cron.Surprises(j.Cron)
	if j.Skill != "" {
		notes = append(notes, "a skill cannot be scheduled, so its runs fail")
	}
	if _, err := s.sinkOf(j.Entry); err != nil {
		notes = append(notes, "its answers cannot be delivered: "+err.Error())
	}
	if aheadOfClock(j, state, now) {
		notes = append(notes, fmt.Sprintf("it has run up to %s already, and waits for the clock; if the clock was wrong then, resume it",
			state.Through.In(s.zone).Format(time.DateTime)))
	}
	if _, hidden := s.entries[j.Name]; hidden && !j.inFile {
		notes = append(notes, "the schedule of this name in "+s.file.Path+" does not run until this one has; rename that, or remove this")
	}
	return notes
}

// List describes every schedule.
func (s *Scheduler) List() (client.Schedules, error) {
	list := client.Schedules{File: s.file.Path, Schedules: []client.Schedule{}}
	err := s.with(func() error {
		s.noticeRivalLocked()
		now, undelivered := s.now(), s.undeliveredLocked()
		for _, name := range slices.Sorted(maps.Keys(s.jobs)) {
			list.Schedules = append(list.Schedules, withDelivery(s.describeLocked(s.jobs[name], now), undelivered))
		}
		list.Problems = slices.DeleteFunc(slices.Clone(s.troubles[:]), func(trouble string) bool { return trouble == "" })
		list.Problems = append(list.Problems, invalidAmong(s.entries, s.file.Path)...)
		return nil
	})
	return list, err
}

// Get describes one schedule.
func (s *Scheduler) Get(name string) (described client.Schedule, err error) {
	err = s.withJob(name, func(j *job) error {
		described = withDelivery(s.describeLocked(j, s.now()), s.undeliveredLocked())
		return nil
	})
	return described, err
}

func withDelivery(described client.Schedule, undelivered map[string]string) client.Schedule {
	if reason := undelivered[described.Name]; reason != "" && !strings.HasSuffix(strings.Join(described.Notes, ""), reason) {
		described.Notes = append(described.Notes, "an answer is waiting to be delivered: "+reason)
	}
	return described
}

// History returns up to limit runs, the newest first, of one schedule or, with an empty name, of all.
func (s *Scheduler) History(name string, limit int) (client.ScheduleHistory, error) {
	history := client.ScheduleHistory{Runs: []client.ScheduleRun{}}
	if limit < 1 || limit > store.MaxRuns {
		return history, fault.New(http.StatusUnprocessableEntity, "the limit must be a whole number from 1 to %d", store.MaxRuns)
	}
	err := s.with(func() (err error) {
		for _, run := range slices.Backward(s.store.Runs) {
			if len(history.Runs) < limit && (name == "" || name == run.Schedule) {
				if run.Output, err = s.store.Output(run); err != nil {
					return err
				}
				history.Runs = append(history.Runs, run.ScheduleRun)
			}
		}
		if name != "" && len(history.Runs) == 0 {
			return s.useJobLocked(name, func(*job) error { return nil })
		}
		return nil
	})
	return history, err
}

// Problems reads a home's schedules.toml, and says what is wrong with it or its entries. It needs no daemon.
func Problems(paths home.Paths) (problems []client.Problem) {
	file := shared.In(paths)
	entries, err := file.Load()
	if err != nil {
		return []client.Problem{{
			Kind: "config", Subject: file.Path, Cause: err.Error(),
			Fix: "correct the file, or go on without its schedules with `" + remedy.MoveAside(file.Path) + "`",
		}}
	}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		if cause := entries[name].Problem; cause != nil {
			problems = append(problems, client.Problem{
				Kind: "config", Subject: name, Cause: fmt.Sprintf("schedule %q cannot run: %v", name, cause),
				Fix: "correct it in " + file.Path + ", or run `gaiad schedule remove -- " + remedy.Quote(name) + "`",
			})
		}
	}
	return problems
}

func invalidAmong(entries map[string]shared.Entry, path string) (problems []string) {
	for _, entry := range entries {
		if entry.Problem != nil {
			problems = append(problems, invalid(entry, path))
		}
	}
	slices.Sort(problems)
	return problems
}
