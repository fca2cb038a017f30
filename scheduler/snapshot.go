package scheduler

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"time"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/localzone"
	"gaiad/internal/plain"
	"gaiad/scheduler/internal/schedfile"
	"gaiad/scheduler/internal/store"
)

const upcomingShown = 5

// snapshot is the scheduler's state at the end of a pass. Nothing in it changes once it is published.
type snapshot struct {
	store.Snapshot
	storeOpen   bool
	contents    schedfile.Contents
	jobs        map[string]*job
	wantsLock   bool
	zoneName    string
	running     map[string]bool
	undelivered map[string]string // by schedule, why an answer is still pending
	problems    [problemKinds]string

	pendingJobs, failedJobs int
	upcoming                []client.DueSchedule
}

// takeSnapshot leaves out the totals and the problems.
func (s *Scheduler) takeSnapshot() *snapshot {
	snap := &snapshot{
		contents: s.sync.contents, jobs: s.jobs, wantsLock: s.sync.wantsLock, zoneName: localzone.Describe(s.zone, s.now()),
		running: maps.Clone(s.running), undelivered: map[string]string{},
	}
	if s.store != nil {
		snap.Snapshot, snap.storeOpen = s.store.Snapshot, true
	}
	for _, run := range snap.Runs {
		if run.Delivery == store.Pending && run.DeliveryError != "" {
			snap.undelivered[run.Schedule] = run.DeliveryError
		}
	}
	return snap
}

// publish replaces what readers see, and asks for a pass when its totals would be out of date.
func (s *Scheduler) publish(now time.Time) {
	snap := s.takeSnapshot()
	ahead := 0
	for name, j := range snap.jobs {
		state := j.stateIn(snap.States, now)
		next := j.nextDue(state, s.zone, now)
		if !next.IsZero() {
			snap.upcoming = append(snap.upcoming, client.DueSchedule{Name: name, Due: next})
		}
		if next.After(now) {
			s.wakeBy(next)
		}
		if !next.IsZero() || snap.running[name] || snap.undelivered[name] != "" {
			snap.pendingJobs++
		}
		if j.Problem != nil || state.Failures > 0 {
			snap.failedJobs++
		}
		if j.aheadOfClock(state, now) {
			ahead++
			s.wakeBy(state.Through)
		}
	}
	slices.SortFunc(snap.upcoming, func(a, b client.DueSchedule) int { return cmp.Or(a.Due.Compare(b.Due), cmp.Compare(a.Name, b.Name)) })
	snap.upcoming = slices.Clone(snap.upcoming[:min(len(snap.upcoming), upcomingShown)])
	problem := ""
	if ahead > 0 {
		problem = "the clock was set back, and it has to catch up with " + plain.Counted(ahead, "schedule") + "; see `gaiad schedule list`"
	}
	s.problems.set(clockProblem, problem)
	snap.problems = s.problems.texts
	previous := s.published.Swap(snap)
	if previous == nil {
		close(s.ready)
	}
}

// read returns a copy of the latest snapshot, with any edit to the file that the loop has yet to load.
func (s *Scheduler) read() (*snapshot, error) {
	select {
	case <-s.ready:
	case <-s.life.Done():
	}
	if s.life.Err() != nil {
		return nil, fault.Stopping()
	}
	snap := *s.published.Load()
	if !snap.storeOpen {
		return nil, fault.New(http.StatusServiceUnavailable, "%s", snap.problems[storeProblem])
	}
	snap.zoneName = localzone.Describe(s.zone, s.now()) // the year may have changed
	published := snap.contents.Revision
	snap.contents = s.file.Load(snap.contents, s.zone)
	snap.problems[readProblem] = unreadable(snap.contents.Err)
	if snap.contents.Revision != published {
		snap.jobs = makeJobs(snap.contents.Entries, snap.States)
		snap.wantsLock = anyNeedsLock(snap.jobs)
	}
	return &snap, nil
}

// currentProblems names a scheduler of GAIA's even if no due time has yet made the loop search for one.
func (s *Scheduler) currentProblems(snap *snapshot) []string {
	texts := snap.problems
	if snap.wantsLock && s.life.Err() == nil {
		gaia := s.gaiaForReport.find(s.now(), searchAgainToReport)
		if gaia.PID != 0 {
			texts[lockProblem] = waitingFor(gaia, s.file)
		}
	}
	return slices.DeleteFunc(texts[:], func(text string) bool { return text == "" })
}
