package scheduler

import (
	"cmp"
	"maps"
	"slices"

	"gaiad/client"
	"gaiad/scheduler/internal/store"
)

const (
	resultsShown = 200
	runsShown    = 5
)

// Results says how the schedules last went, the failing ones first, and how many there are. It waits on nothing.
func (s *Scheduler) Results() (results []client.ScheduleResult, total int) {
	results = []client.ScheduleResult{}
	snap := s.published.Load()
	if snap == nil {
		return results, 0
	}
	now := s.now()
	var failing, others []string
	for _, name := range slices.Sorted(maps.Keys(snap.jobs)) {
		if j := snap.jobs[name]; j.Problem != nil || j.stateIn(snap.States, now).Failures > 0 {
			failing = append(failing, name)
		} else {
			others = append(others, name)
		}
	}
	runs := latestRuns(snap.Runs)
	for _, name := range append(failing, others...)[:min(len(snap.jobs), resultsShown)] {
		described := s.describe(snap, snap.jobs[name])
		result := client.ScheduleResult{
			Name: name, State: described.State, Running: described.Running, FailedRuns: described.FailedRuns,
			Error: cmp.Or(described.Problem, described.LastError), Runs: append([]client.RunResult{}, runs[name]...),
		}
		if len(described.NextRuns) > 0 {
			result.Due = described.NextRuns[0]
		}
		results = append(results, result)
	}
	return results, len(snap.jobs)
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
