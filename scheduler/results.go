package scheduler

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"gaiad/client"
	"gaiad/internal/clock"
	"gaiad/scheduler/internal/store"
)

const (
	resultsShown = 200
	runsShown    = 5
)

// Results says how the schedules last went, the failing ones first, and how many there are.
// It skips the first so many, and waits on nothing.
func (s *Scheduler) Results(skip int) (results []client.ScheduleResult, total int) {
	results = []client.ScheduleResult{}
	snap := s.published.Load()
	if snap == nil {
		return results, 0
	}
	now := s.now()
	runs, undelivered := latestRuns(snap.Runs), undeliveredIn(snap)
	var failing, others []string
	for _, name := range slices.Sorted(maps.Keys(snap.jobs)) {
		if j := snap.jobs[name]; j.Problem != nil || j.stateIn(snap.States, now).Failures > 0 || undelivered[name] != "" {
			failing = append(failing, name)
		} else {
			others = append(others, name)
		}
	}
	names := append(failing, others...)[min(skip, len(snap.jobs)):]
	for _, name := range names[:min(len(names), resultsShown)] {
		described := s.describe(snap, snap.jobs[name])
		result := client.ScheduleResult{
			Name: name, State: described.State, Running: described.Running, FailedRuns: described.FailedRuns,
			Error: cmp.Or(described.Problem, described.LastError), Runs: append([]client.RunResult{}, runs[name]...),
			Undelivered: undelivered[name], Notes: described.Notes,
			Deferred: snap.jobs[name].active() && !snap.jobs[name].stateIn(snap.States, now).Deferred.IsZero() && s.options.Deferral() != "",
		}
		// A run of ours is noted a little after its end.
		if len(result.Runs) == 0 || described.LastRun.After(endOf(result.Runs[0]).Add(time.Minute)) {
			result.RanElsewhere = described.LastRun
		}
		if len(described.NextRuns) > 0 {
			result.Due = described.NextRuns[0]
		}
		results = append(results, result)
	}
	return results, len(snap.jobs)
}

func endOf(run client.RunResult) time.Time {
	return run.StartedAt.Add(clock.Duration(run.DurationSeconds))
}

// undeliveredIn says, by schedule, why an answer is waiting, or else why the latest was given up.
func undeliveredIn(snap *snapshot) map[string]string {
	reasons := map[string]string{}
	for _, run := range snap.Runs {
		if run.Delivery == store.Abandoned || run.Delivery == store.Delivered {
			reasons[run.Schedule] = run.DeliveryError
		}
	}
	maps.Copy(reasons, snap.undelivered)
	return reasons
}

func latestRuns(history []store.Run) map[string][]client.RunResult {
	runs := map[string][]client.RunResult{}
	for _, run := range slices.Backward(history) {
		if run.Outcome != store.Running && len(runs[run.Schedule]) < runsShown {
			runs[run.Schedule] = append(runs[run.Schedule], client.RunResult{
				StartedAt: run.StartedAt, DurationSeconds: run.DurationSeconds,
				Outcome: client.RunOutcome(run.Outcome), Error: cmp.Or(run.Error, run.DeliveryError),
			})
		}
	}
	return runs
}
