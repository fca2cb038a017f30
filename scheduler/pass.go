package scheduler

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"gaiad/client"
	"gaiad/internal/filelock"
	"gaiad/internal/plain"
	"gaiad/internal/tomledit"
	"gaiad/scheduler/internal/shared"
	"gaiad/scheduler/internal/store"
)

const (
	// editSlack covers an editor that empties the file before it writes it.
	editSlack = 5 * time.Second
	// setBack is the least step back of the clock that is taken for one.
	setBack = time.Minute
)

// The things that can be wrong for a while. Each is logged when it begins, and shown while it lasts.
const (
	storeTrouble = iota
	readTrouble
	lockTrouble
	writeTrouble
	clockTrouble
	troubleKinds
)

// passLocked does whatever is due. When nothing is, it costs the same for any number of schedules.
func (s *Scheduler) passLocked() {
	if s.life.Err() != nil {
		return
	}
	now := s.now()
	if back := time.UnixMicro(s.lastPoll.Swap(now.UnixMicro())).Sub(now); back > setBack && len(s.jobs) > 0 {
		s.options.Events.Warn("schedule.clock", "", "the clock was set back by %s; no schedule runs a due time again", plain.Duration(back))
		s.disarmLocked()
	}
	if s.store == nil && !s.openLocked(now) {
		s.summarizeLocked(now)
		return
	}
	s.loadLocked()
	if len(s.jobs) > 0 && len(s.inUse) == 0 {
		s.inUse <- struct{}{}
	}
	s.lockLocked()
	draining := s.options.Draining()
	if s.stale || (!s.wakeAt.IsZero() && !now.Before(s.wakeAt)) {
		if s.wantsLock && s.rival.look(now, lookAgainToFire) {
			s.lockLocked()
		}
		s.stale, s.wakeAt = false, time.Time{}
		if !draining {
			s.fireLocked(now)
			s.retryLocked(now)
		}
		s.updateFileLocked(now)
		s.summarizeLocked(now)
	}
	if !draining && s.troubles[lockTrouble] == "" {
		s.since = now.Add(-editSlack)
	}
}

// wakeByLocked asks for a look at every job no later than t.
func (s *Scheduler) wakeByLocked(t time.Time) {
	if !t.IsZero() && (s.wakeAt.IsZero() || t.Before(s.wakeAt)) {
		s.wakeAt = t
	}
}

func (s *Scheduler) troubleLocked(kind int, text string) {
	if s.troubles[kind] == text {
		return
	}
	if s.troubles[kind], s.stale = text, true; text != "" {
		s.options.Events.Warn("schedule.waiting", "", "%s", text)
	}
}

// lockLocked holds schedules.lock for as long as a schedule in the file is enabled, and no rival runs.
func (s *Scheduler) lockLocked() {
	yields := s.wantsLock && s.rival.running()
	if s.firing != nil && (!s.wantsLock || yields || !s.firing.Intact()) {
		s.releaseLocked()
	}
	trouble := ""
	if yields {
		trouble = fmt.Sprintf("`gaia schedule daemon`%s is serving %s, so gaiad is waiting; stop it to let gaiad run the schedules",
			pidNote(s.rival.process.PID), s.file.Path)
	} else if s.wantsLock && s.firing == nil {
		var err error
		switch s.firing, err = s.file.LockFiring(); {
		case err == nil:
			s.stale = true
			s.loadLocked() // its last holder may have written since we looked
		case errors.Is(err, filelock.ErrHeld):
			trouble = fmt.Sprintf("another scheduler%s holds %s, so gaiad is waiting; stop `gaia schedule daemon` to let gaiad run the schedules",
				pidNote(s.file.Firer()), s.file.FiringLock())
		default:
			trouble = fmt.Sprintf("schedules are not running: %v; fix the file's permissions", err)
		}
	}
	if s.troubleLocked(lockTrouble, trouble); trouble != "" {
		s.disarmLocked()
	}
}

func pidNote(pid int) string {
	if pid == 0 {
		return ""
	}
	return fmt.Sprintf(" (pid %d)", pid)
}

func (s *Scheduler) releaseLocked() {
	if s.firing != nil {
		s.firing.Release()
		s.firing = nil
	}
}

// disarmLocked has every timer set anew, as at a start.
func (s *Scheduler) disarmLocked() {
	if s.since.IsZero() {
		return
	}
	for _, j := range s.jobs {
		j.timer, j.edited = nil, false
	}
	s.since, s.stale = time.Time{}, true
}

// fireLocked gives every due time that has come its verdict, and starts the runs once those are on disk.
func (s *Scheduler) fireLocked(now time.Time) {
	batch := store.Batch{States: map[string]store.State{}}
	advanced, verdicts := map[*job]timer{}, map[*job]verdict{}
	for _, name := range slices.Sorted(maps.Keys(s.jobs)) {
		j := s.jobs[name]
		if !s.armLocked(j, now) || (j.Once() && s.running[name]) { // the end of that run brings us back
			continue
		}
		if !j.timer.due(now) {
			s.wakeByLocked(j.timer.next)
			continue
		}
		advanced[j], verdicts[j] = j.timer.advance(now, s.running[name])
		batch.States[name] = settle(j.Entry, s.stateLocked(j.Entry), verdicts[j])
		batch.Runs = append(batch.Runs, verdicts[j].records(name, now)...)
	}
	if !s.saveLocked(batch) {
		s.wakeByLocked(now.Add(time.Second))
		return
	}
	for j, t := range advanced {
		j.timer = &t
		s.wakeByLocked(t.next)
	}
	for _, run := range batch.Runs {
		if run.Outcome == client.RunRunning {
			s.startLocked(s.life, s.jobs[run.Schedule].Entry, *run)
			continue
		}
		s.options.Events.Warn("schedule.missed", run.Schedule, "schedule %q missed %s, up to %s: %s",
			run.Schedule, count(run.Missed, "run"), run.Due.In(s.zone).Format(time.DateTime), run.Error)
	}
}

// armLocked reports whether j is ours to fire, and gives it a timer if it has none.
func (s *Scheduler) armLocked(j *job, now time.Time) bool {
	if !j.live() || (j.inFile && s.firing == nil) {
		j.timer = nil
		return false
	}
	if j.timer == nil {
		since, notBefore := s.since, time.Time{}
		if since.IsZero() || since.After(now) {
			since = now
		}
		if j.edited {
			notBefore = since
		}
		j.timer, j.edited = new(arm(j.Entry, s.stateLocked(j.Entry), s.zone, notBefore, since, now)), false
	}
	return true
}

// records are a verdict's entries in the history.
func (v verdict) records(name string, now time.Time) (runs []*store.Run) {
	if v.missed > 0 {
		runs = append(runs, &store.Run{ScheduleRun: client.ScheduleRun{
			Schedule: name, Due: v.lastMissed, StartedAt: now, Outcome: client.RunMissed, Missed: v.missed, Error: v.why,
		}})
	}
	if !v.run.IsZero() {
		runs = append(runs, newRun(name, v.run, now))
	}
	return runs
}

// updateFileLocked brings schedules.toml up to the store, or arranges to try again.
func (s *Scheduler) updateFileLocked(now time.Time) {
	if s.troubles[readTrouble] != "" {
		return // mending the file brings us back
	}
	if now.Before(s.writeAt) && s.writeAt.Sub(now) <= largePause {
		s.wakeByLocked(s.writeAt)
		return
	}
	var changes []tomledit.Change
	gaiaReadsFailures := sync.OnceValue(func() bool { return readsFailures(s.gaiaVersion()) })
	paid := store.Batch{States: map[string]store.State{}}
	for name, j := range s.jobs {
		if !j.inFile || j.Problem != nil {
			continue
		}
		state := s.stateLocked(j.Entry)
		changes = append(changes, updates(j.Entry, state, j.timer, now)...)
		changes = append(changes, failureUpdates(j.Entry, state, gaiaReadsFailures)...)
		if state.Owed.Count > 0 {
			state.Owed = store.Owed{}
			paid.States[name] = state
		}
	}
	switch err := s.writeLocked(changes); {
	case err == nil:
		s.troubleLocked(writeTrouble, "")
		if s.saveLocked(paid); len(changes) > 0 && len(s.entries) > largeFile {
			s.writeAt = now.Add(largePause)
		}
	case errors.Is(err, filelock.ErrHeld), errors.Is(err, shared.ErrChanged):
		s.stale = true
	default:
		s.troubleLocked(writeTrouble, fmt.Sprintf("schedules still run, but their times cannot be saved in %s: %v", s.file.Path, rootCause(err)))
		s.wakeByLocked(now.Add(time.Minute))
	}
}

func (s *Scheduler) writeLocked(changes []tomledit.Change) error {
	if len(changes) == 0 {
		return nil
	}
	if !s.editing {
		lock, err := s.file.LockEdits(s.life, 0)
		if err != nil {
			return err
		}
		defer lock.Release()
	}
	return s.rewriteLocked(func(text []byte) ([]byte, error) { return tomledit.SetAll(text, changes) })
}

func (s *Scheduler) rewriteLocked(edit func([]byte) ([]byte, error)) error {
	defer s.loadLocked()
	return s.file.Rewrite(edit)
}

// rootCause leaves out the name of a temporary file, which would make each failure a new one.
func rootCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

func count(n int, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}
