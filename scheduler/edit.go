package scheduler

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/filelock"
	"gaiad/internal/tomledit"
	"gaiad/scheduler/internal/schedfile"
	"gaiad/scheduler/internal/store"
)

const (
	editLockTimeout = 10 * time.Second // GAIA's own
	editAttempts    = 5
)

// edit has the loop make a change under GAIA's lock, starting again if someone who takes no lock gets in between.
// It returns the named schedule as it then is.
func (s *Scheduler) edit(ctx context.Context, name string, change func() error) (after client.Schedule, err error) {
	_ = os.MkdirAll(filepath.Dir(s.file.Path), 0o700) // the lock reports a failure
	lock, err := s.file.LockEdits(ctx, editLockTimeout)
	if errors.Is(err, filelock.ErrHeld) {
		return after, fault.New(http.StatusServiceUnavailable, "%w", err).Fix("try again when it has finished").Retry(time.Second)
	}
	if err != nil {
		return after, err
	}
	defer lock.Release()
	err = s.inLoop(ctx, func() error {
		defer lock.Release() // before the poll that follows, which takes it to write back
		for range editAttempts {
			err := change()
			if errors.Is(err, schedfile.ErrChanged) {
				continue
			}
			if err == nil && s.jobs[name] != nil {
				after = s.describe(s.takeSnapshot(), s.jobs[name])
			}
			return err
		}
		return fault.New(http.StatusConflict, "%s keeps changing", s.file.Path).Fix("try again").Retry(time.Second)
	})
	return after, err
}

// editJob is edit for a schedule that must exist.
func (s *Scheduler) editJob(ctx context.Context, name string, change func(*job) error) (client.Schedule, error) {
	return s.edit(ctx, name, func() error {
		j, err := s.findJob(name)
		if err != nil {
			return err
		}
		return change(j)
	})
}

func (s *Scheduler) findJob(name string) (*job, error) {
	if s.jobs[name] == nil {
		return nil, notFound(name, s.sync.contents.Err)
	}
	return s.jobs[name], nil
}

func (s *Scheduler) editFile(edit func([]byte) ([]byte, error)) error {
	if err := s.sync.contents.Err; err != nil {
		return fault.New(http.StatusConflict, "%s", unreadable(err))
	}
	defer s.loadFile()
	err := s.file.Rewrite(&s.sync.contents, edit)
	if errors.Is(err, schedfile.ErrFull) {
		return fault.New(http.StatusConflict, "%w", err).Fix("remove a schedule first")
	}
	return err
}

func (s *Scheduler) putState(name string, state store.State) error {
	if state == s.store.States[name] {
		return nil
	}
	if err := s.save(store.Batch{States: map[string]store.State{name: state}}); err != nil {
		return err
	}
	s.rebuildJobs()
	return nil
}

// Add stores a schedule, or nothing if it is refused.
func (s *Scheduler) Add(ctx context.Context, request client.ScheduleRequest) (client.Schedule, error) {
	entry, state, err := s.accept(request, s.now())
	if err != nil {
		return client.Schedule{}, fault.New(http.StatusUnprocessableEntity, "%w", err)
	}
	return s.edit(ctx, entry.Name, func() error {
		if s.jobs[entry.Name] != nil {
			return fault.New(http.StatusConflict, "there is a schedule named %q already", entry.Name).Fix("remove it, or choose another name")
		}
		if len(s.jobs) >= schedfile.MaxEntries {
			return fault.New(http.StatusConflict, "this home is at its limit of %d schedules", schedfile.MaxEntries).Fix("remove one first")
		}
		// The state goes first, so that the entry never runs without its agent.
		err := s.putState(entry.Name, state)
		if err == nil && !entry.Once() {
			err = s.editFile(func(text []byte) ([]byte, error) { return tomledit.AddTable(text, entry.Key(), entry.Table()) })
		}
		if err != nil {
			return errors.Join(err, s.putState(entry.Name, store.State{}))
		}
		s.options.Events.Info("schedule.added", entry.Name, "schedule %q was added", entry.Name)
		return nil
	})
}

// Remove deletes a schedule, and returns it as it was. A run in progress goes on.
func (s *Scheduler) Remove(ctx context.Context, name string) (removed client.Schedule, err error) {
	_, err = s.editJob(ctx, name, func(j *job) error {
		removed = s.describe(s.takeSnapshot(), j)
		if j.inFile {
			if err := s.editFile(func(text []byte) ([]byte, error) { return tomledit.Delete(text, j.Key()) }); err != nil {
				return err
			}
		}
		return s.putState(name, store.State{})
	})
	if err == nil {
		s.options.Events.Info("schedule.removed", name, "schedule %q was removed", name)
	}
	return removed, err
}

// Pause keeps a schedule from firing. The due times that pass meanwhile are not missed.
func (s *Scheduler) Pause(ctx context.Context, name string) (client.Schedule, error) {
	return s.editJob(ctx, name, func(j *job) error { return s.setEnabled(j, false, "paused") })
}

// Resume lets a schedule fire from now on. Given one that waits for a clock that was
// set back, it takes the clock as right.
func (s *Scheduler) Resume(ctx context.Context, name string) (client.Schedule, error) {
	return s.editJob(ctx, name, func(j *job) error {
		state := s.stateOf(j)
		if !j.aheadOfClock(state, s.now()) {
			return s.setEnabled(j, true, "resumed")
		}
		state.Through = s.now()
		delete(s.timers.armed, name)
		return s.putState(name, state)
	})
}

func (s *Scheduler) setEnabled(j *job, enabled bool, verb string) (err error) {
	switch {
	case j.Problem != nil:
		return fault.New(http.StatusConflict, "%s", invalid(j.Entry, s.file.Path))
	case j.Enabled == enabled:
		return nil
	case j.inFile:
		changes := []tomledit.Change{{Path: j.Key("next_run")}, {Path: j.Key("enabled"), Value: enabled}}
		if enabled {
			changes = append(changes, tomledit.Change{Path: j.Key("resumed_at"), Value: schedfile.FormatTime(s.now())})
		}
		err = s.editFile(func(text []byte) ([]byte, error) { return tomledit.SetAll(text, changes) })
	default:
		state := s.stateOf(j)
		state.Once = new(*state.Once)
		state.Once.Paused = !enabled
		err = s.putState(j.Name, state)
	}
	if err == nil {
		s.options.Events.Info("schedule."+verb, j.Name, "schedule %q was %s", j.Name, verb)
	}
	return err
}
