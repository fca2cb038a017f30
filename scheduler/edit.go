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
	"gaiad/scheduler/internal/shared"
	"gaiad/scheduler/internal/store"
)

const (
	editPatience = 10 * time.Second // GAIA's own
	editAttempts = 5
)

// with runs use on schedules that are up to date.
func (s *Scheduler) with(use func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.withLocked(use)
}

func (s *Scheduler) withLocked(use func() error) error {
	switch s.passLocked(); {
	case s.life.Err() != nil:
		return fault.Stopping()
	case s.store == nil:
		return s.storeFaultLocked()
	}
	return use()
}

func (s *Scheduler) storeFaultLocked() error {
	return fault.New(http.StatusServiceUnavailable, "%s", s.troubles[storeTrouble])
}

func (s *Scheduler) withJob(name string, use func(*job) error) error {
	return s.with(func() error { return s.useJobLocked(name, use) })
}

func (s *Scheduler) useJobLocked(name string, use func(*job) error) error {
	if j := s.jobs[name]; j != nil {
		return use(j)
	}
	if err := s.readableLocked(); err != nil {
		return err
	}
	return fault.New(http.StatusNotFound, "there is no schedule named %q", name).Fix("see `gaiad schedule list`")
}

func (s *Scheduler) readableLocked() error {
	if trouble := s.troubles[readTrouble]; trouble != "" {
		return fault.New(http.StatusConflict, "%s", trouble)
	}
	return nil
}

// edit makes a change under GAIA's lock, starting again if someone who takes no lock gets in between.
// It returns the named schedule as it then is.
func (s *Scheduler) edit(ctx context.Context, name string, change func() error) (after client.Schedule, err error) {
	_ = os.MkdirAll(filepath.Dir(s.file.Path), 0o700) // the lock reports a failure
	lock, err := s.file.LockEdits(ctx, editPatience)
	if errors.Is(err, filelock.ErrHeld) {
		return after, fault.New(http.StatusServiceUnavailable, "%w", err).Fix("try again when it has finished").Retry(time.Second)
	}
	if err != nil {
		return after, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	defer lock.Release()
	s.editing = true
	defer func() { s.editing = false }()
	for range editAttempts {
		if err = s.withLocked(change); !errors.Is(err, shared.ErrChanged) {
			break
		}
	}
	if errors.Is(err, shared.ErrChanged) {
		err = fault.New(http.StatusConflict, "%s keeps changing", s.file.Path).Fix("try again").Retry(time.Second)
	}
	if s.passLocked(); err == nil && s.jobs[name] != nil {
		after = s.describeLocked(s.jobs[name], s.now())
	}
	return after, err
}

func (s *Scheduler) editFileLocked(edit func([]byte) ([]byte, error)) error {
	if err := s.readableLocked(); err != nil {
		return err
	}
	return s.rewriteLocked(edit)
}

func (s *Scheduler) putStateLocked(name string, state store.State) error {
	if state == s.store.States[name] {
		return nil
	}
	if !s.saveLocked(store.Batch{States: map[string]store.State{name: state}}) {
		return s.storeFaultLocked()
	}
	s.rebuildLocked()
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
		// The state goes first, so that the entry never runs without its agent.
		err := s.putStateLocked(entry.Name, state)
		if err == nil && !entry.Once() {
			err = s.editFileLocked(func(text []byte) ([]byte, error) { return tomledit.AddTable(text, entry.Key(), entry.Table()) })
		}
		if err != nil {
			return errors.Join(err, s.putStateLocked(entry.Name, store.State{}))
		}
		s.options.Events.Info("schedule.added", entry.Name, "schedule %q was added", entry.Name)
		return nil
	})
}

// Remove deletes a schedule, and returns it as it was. A run in progress goes on.
func (s *Scheduler) Remove(ctx context.Context, name string) (removed client.Schedule, err error) {
	_, err = s.edit(ctx, name, func() error {
		return s.useJobLocked(name, func(j *job) error {
			if removed = s.describeLocked(j, s.now()); j.inFile {
				if err := s.editFileLocked(func(text []byte) ([]byte, error) { return tomledit.Delete(text, j.Key()) }); err != nil {
					return err
				}
			}
			return s.putStateLocked(name, store.State{})
		})
	})
	if err == nil {
		s.options.Events.Info("schedule.removed", name, "schedule %q was removed", name)
	}
	return removed, err
}

// Pause keeps a schedule from firing. The due times that pass meanwhile are not missed.
func (s *Scheduler) Pause(ctx context.Context, name string) (client.Schedule, error) {
	return s.edit(ctx, name, func() error {
		return s.useJobLocked(name, func(j *job) error { return s.enableLocked(j, false, "paused") })
	})
}

// Resume lets a schedule fire from now on. Given one that waits for a clock that was
// set back, it takes the clock as right.
func (s *Scheduler) Resume(ctx context.Context, name string) (client.Schedule, error) {
	return s.edit(ctx, name, func() error {
		return s.useJobLocked(name, func(j *job) error {
			if state := s.stateLocked(j.Entry); aheadOfClock(j, state, s.now()) {
				state.Through, j.timer = s.now(), nil
				return s.putStateLocked(name, state)
			}
			return s.enableLocked(j, true, "resumed")
		})
	})
}

func (s *Scheduler) enableLocked(j *job, enabled bool, verb string) (err error) {
	switch {
	case j.Problem != nil:
		return fault.New(http.StatusConflict, "%s", invalid(j.Entry, s.file.Path))
	case j.Enabled == enabled:
		return nil
	case j.inFile:
		err = s.editFileLocked(func(text []byte) ([]byte, error) {
			changes := []tomledit.Change{{Path: j.Key("enabled"), Value: enabled}}
			if enabled {
				changes = append(changes, tomledit.Change{Path: j.Key("resumed_at"), Value: shared.FormatTime(s.now())})
			}
			text, err := tomledit.Delete(text, j.Key("next_run"))
			if err != nil {
				return nil, err
			}
			return tomledit.SetAll(text, changes)
		})
	default:
		state := s.stateLocked(j.Entry)
		state.Once = new(*state.Once)
		state.Once.Paused = !enabled
		err = s.putStateLocked(j.Name, state)
	}
	if err == nil {
		s.options.Events.Info("schedule."+verb, j.Name, "schedule %q was %s", j.Name, verb)
	}
	return err
}
