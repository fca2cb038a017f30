package scheduler

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"gaiad/client"
	"gaiad/internal/filelock"
	"gaiad/internal/tomledit"
	"gaiad/scheduler/internal/schedfile"
	"gaiad/scheduler/internal/store"
)

// Each write replaces the whole file, so one with more entries than this gets its run times only once in a while.
const (
	largeFile  = 1000
	largePause = time.Minute
)

// fileSync loads and rewrites schedules.toml, and holds the right to fire its schedules.
type fileSync struct {
	file        schedfile.File
	problems    *problems
	gaiaVersion func() string // of the installed GAIA; empty for none
	gaia        gaiaFinder

	contents  schedfile.Contents
	wantsLock bool           // a schedule in the file is enabled
	lock      *filelock.Lock // schedules.lock, while we hold it
	writeAt   time.Time      // run times are not written before this
}

// load reports whether there are new entries. A file that cannot be read leaves them as they were.
func (f *fileSync) load(zone *time.Location) (changed bool) {
	before := f.contents
	f.contents = f.file.Load(f.contents, zone)
	f.problems.set(readProblem, unreadable(f.contents.Err))
	if f.contents.Revision == before.Revision {
		return false
	}
	f.logNewMistakes(before)
	return true
}

func (f *fileSync) logNewMistakes(before schedfile.Contents) {
	logged := map[client.Problem]bool{}
	for _, mistake := range mistakesIn(before, f.file.Path) {
		logged[mistake] = true
	}
	for _, mistake := range mistakesIn(f.contents, f.file.Path) {
		if !logged[mistake] {
			f.problems.events.Warn("schedule.invalid", mistake.Subject, "%s", sentence(mistake, f.file.Path))
		}
	}
}

// updateLock holds schedules.lock for as long as it is wanted, and no scheduler of GAIA's runs.
func (f *fileSync) updateLock() (acquired bool) {
	gaia := f.gaia.known()
	yields := f.wantsLock && gaia.PID != 0
	if f.lock != nil && (!f.wantsLock || yields || !f.lock.Intact()) {
		f.releaseLock()
	}
	problem := ""
	if yields {
		problem = waitingFor(gaia, f.file)
	} else if f.wantsLock && f.lock == nil {
		problem = f.tryLock()
		acquired = problem == ""
	}
	f.problems.set(lockProblem, problem)
	return acquired
}

func (f *fileSync) tryLock() (problem string) {
	lock, err := f.file.LockFiring()
	switch {
	case errors.Is(err, filelock.ErrHeld):
		return fmt.Sprintf("another scheduler%s holds %s, so gaiad is waiting; stop `gaia schedule daemon` to let gaiad run the schedules",
			pidNote(f.file.FiringLockHolder()), f.file.FiringLock())
	case err != nil:
		return fmt.Sprintf("schedules are not running: %v; fix the file's permissions", err)
	}
	f.lock = lock
	return ""
}

func (f *fileSync) releaseLock() {
	if f.lock != nil {
		f.lock.Release()
		f.lock = nil
	}
}

// write makes changes, unless someone else has the edit lock.
func (f *fileSync) write(changes []tomledit.Change) error {
	lock, err := f.file.LockEdits(context.Background(), 0)
	if err != nil {
		return err
	}
	defer lock.Release()
	return f.file.Rewrite(&f.contents, func(text []byte) ([]byte, error) { return tomledit.SetAll(text, changes) })
}

func (s *Scheduler) loadFile() {
	changed := s.sync.load(s.zone)
	if changed {
		s.rebuildJobs()
	}
}

func (s *Scheduler) updateFiringLock() {
	acquired := s.sync.updateLock()
	if acquired {
		s.stale = true
		s.loadFile() // its last holder may have written since we loaded it
	}
	if s.problems.texts[lockProblem] != "" {
		s.resetTimers()
	}
}

// writeBack brings schedules.toml up to date with the store, or arranges to try again.
func (s *Scheduler) writeBack(now time.Time) {
	if s.sync.contents.Err != nil {
		return // fixing the file starts another pass
	}
	if now.Before(s.sync.writeAt) && s.sync.writeAt.Sub(now) <= largePause {
		s.wakeBy(s.sync.writeAt)
		return
	}
	changes, synced := s.pendingChanges(now)
	var err error
	if len(changes) > 0 {
		err = s.sync.write(changes)
		s.loadFile()
	}
	switch {
	case err == nil:
		s.problems.set(writeProblem, "")
		_ = s.save(store.Batch{States: synced}) // the file's counter shows that they are synced in any case
		if len(changes) > 0 && len(s.sync.contents.Entries) > largeFile {
			s.sync.writeAt = now.Add(largePause)
		}
	case errors.Is(err, filelock.ErrHeld), errors.Is(err, schedfile.ErrChanged):
		s.stale = true
	default:
		s.problems.set(writeProblem, fmt.Sprintf("schedules still run, but their times cannot be saved in %s: %v", s.file.Path, rootCause(err)))
		s.wakeBy(now.Add(time.Minute))
	}
}

// pendingChanges lists where the file is behind the store, and the states to save once it is not.
func (s *Scheduler) pendingChanges(now time.Time) (changes []tomledit.Change, synced map[string]store.State) {
	gaiaReadsFailures := sync.OnceValue(func() bool { return readsFailures(s.sync.gaiaVersion()) })
	synced = map[string]store.State{}
	for name, j := range s.jobs {
		if !j.inFile || j.Problem != nil {
			continue
		}
		state := s.stateOf(j)
		changes = append(changes, updates(j.Entry, state, s.timers.armed[name], s.running[name], now)...)
		changes = append(changes, failureUpdates(j.Entry, state, gaiaReadsFailures)...)
		if state.Unsynced.Count > 0 {
			state.Unsynced = store.Unsynced{}
			synced[name] = state
		}
	}
	return changes, synced
}

// rootCause leaves out the name of a temporary file, which would make each failure a new one.
func rootCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}
