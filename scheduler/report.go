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
	"gaiad/internal/clock"
	"gaiad/internal/fault"
	"gaiad/scheduler/internal/cron"
	"gaiad/scheduler/internal/sink"
	"gaiad/scheduler/internal/store"
)

const nextRunsShown = 3

// Clock describes the scheduler for status. It waits on nothing.
func (s *Scheduler) Clock() client.Clock {
	status := client.Clock{Running: s.life.Err() == nil}
	if snap := s.published.Load(); snap != nil {
		status.PendingJobs, status.FailedJobs = snap.pendingJobs, snap.failedJobs
		status.Waiting = cmp.Or(s.currentProblems(snap)...)
	}
	if micros := s.lastPoll.Load(); micros != 0 {
		status.LastPollAt = new(clock.Seconds(time.UnixMicro(micros)))
	}
	return status
}

// Upcoming returns the five schedules that are due next, the soonest first. It waits on nothing.
func (s *Scheduler) Upcoming() []client.DueSchedule {
	upcoming := []client.DueSchedule{}
	if snap := s.published.Load(); snap != nil {
		upcoming = append(upcoming, snap.upcoming...)
	}
	return upcoming
}

// List describes every schedule.
func (s *Scheduler) List() (client.Schedules, error) {
	list := client.Schedules{File: s.file.Path, Schedules: []client.Schedule{}}
	snap, err := s.read()
	if err != nil {
		return list, err
	}
	list.Schedules = slices.Grow(list.Schedules, len(snap.jobs))
	for _, name := range slices.Sorted(maps.Keys(snap.jobs)) {
		list.Schedules = append(list.Schedules, s.describe(snap, snap.jobs[name]))
	}
	list.Unreadable, list.Problems = snap.contents.Err != nil, s.currentProblems(snap)
	for _, mistake := range mistakesIn(snap.contents, s.file.Path) {
		list.Problems = append(list.Problems, sentence(mistake, s.file.Path))
	}
	return list, nil
}

// Get describes one schedule.
func (s *Scheduler) Get(name string) (client.Schedule, error) {
	snap, err := s.read()
	if err != nil {
		return client.Schedule{}, err
	}
	if snap.jobs[name] == nil {
		return client.Schedule{}, notFound(name, snap.contents.Err)
	}
	return s.describe(snap, snap.jobs[name]), nil
}

// History returns up to limit runs, the newest first, of one schedule or, with an empty name, of all.
func (s *Scheduler) History(name string, limit int) (client.ScheduleHistory, error) {
	history := client.ScheduleHistory{Runs: []client.ScheduleRun{}}
	if limit < 1 || limit > store.MaxRuns {
		return history, fault.New(http.StatusUnprocessableEntity, "the limit must be a whole number from 1 to %d", store.MaxRuns)
	}
	snap, err := s.read()
	if err != nil {
		return history, err
	}
	for _, run := range slices.Backward(snap.Runs) {
		if len(history.Runs) == limit || (name != "" && name != run.Schedule) {
			continue
		}
		run.Output, err = snap.Output(run)
		if err != nil {
			return history, err
		}
		run.Reasoning, err = snap.Reasoning(run)
		if err != nil {
			return history, err
		}
		history.Runs = append(history.Runs, describeRun(run))
	}
	if name != "" && len(history.Runs) == 0 && snap.jobs[name] == nil {
		return history, notFound(name, snap.contents.Err)
	}
	return history, nil
}

// notFound blames the file if that cannot be read, as the schedule may be in it.
func notFound(name string, readErr error) error {
	if readErr != nil {
		return fault.New(http.StatusConflict, "%s", unreadable(readErr))
	}
	return fault.New(http.StatusNotFound, "there is no schedule named %q", name).Fix("see `gaiad schedule list`")
}

func (s *Scheduler) describe(snap *snapshot, j *job) client.Schedule {
	now := s.now()
	state := j.stateIn(snap.States, now)
	misses := unsynced(j.Entry, state)
	described := client.Schedule{
		Name: j.Name, State: client.ScheduleEnabled, Running: snap.running[j.Name], Cron: j.Cron, At: j.At, Prompt: j.Prompt, Skill: j.Skill,
		Sink: j.Sink, SinkArgs: sink.Public(j.SinkArgs), Agent: state.Agent, TimeoutSeconds: cmp.Or(state.Limit, defaultLimit).Seconds(),
		Model: state.Model, NoInterrupt: state.NoInterrupt, Allow: strings.Fields(state.Allow), TimeZone: snap.zoneName,
		CreatedAt: j.CreatedAt, NextRuns: []time.Time{}, LastRun: latest(j.LastRun, state.LastRun),
		CronByName: cron.ByName(j.Cron), Mistakes: j.Mistakes, FailedRuns: state.Failures, LastError: state.LastError,
		MissedCount: j.MissedCount + misses.Count, MissedAtLeast: j.MissedAtLeast || misses.AtLeast,
		LastMissed: latest(j.LastMissed, misses.Last),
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
	for next := j.nextDue(state, s.zone, now); !next.IsZero() && len(described.NextRuns) < nextRunsShown; next = j.Expr.Next(next, s.zone) {
		described.NextRuns = append(described.NextRuns, next)
	}
	described.Notes = s.notes(snap, j, state, now)
	return described
}

func (s *Scheduler) notes(snap *snapshot, j *job, state store.State, now time.Time) []string {
	notes := slices.Concat(cron.Warnings(j.Cron), j.Notes)
	if j.Skill != "" {
		notes = append(notes, "a skill cannot be scheduled, so its runs fail")
	}
	if _, err := s.delivery.sinkOf(j.Entry); err != nil {
		notes = append(notes, "its answers cannot be delivered: "+err.Error())
	}
	if j.aheadOfClock(state, now) {
		notes = append(notes, fmt.Sprintf("it has run up to %s already, and waits for the clock; if the clock was wrong then, resume it",
			state.Through.In(s.zone).Format(time.DateTime)))
	}
	if _, hidden := snap.contents.Entries[j.Name]; hidden && !j.inFile {
		notes = append(notes, "the schedule of this name in "+s.file.Path+" does not run until this one has; rename that, or remove this")
	}
	if reason := snap.undelivered[j.Name]; reason != "" && !strings.HasSuffix(strings.Join(notes, ""), reason) {
		notes = append(notes, "an answer is waiting to be delivered: "+reason)
	}
	return notes
}
