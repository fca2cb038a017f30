package scheduler

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"gaiad/client"
	"gaiad/internal/boltdb"
	"gaiad/internal/fault"
	"gaiad/scheduler/internal/store"
)

const (
	storeName = "gaiad-schedules.db"

	restartGrace = time.Minute         // between one daemon's last moment and the next one's first
	keepFinished = 30 * 24 * time.Hour // a fired one-time schedule, or the state of an entry that has gone
)

// refresh opens the store if it is not open, and loads any change to the file.
func (s *Scheduler) refresh() error {
	switch {
	case s.life.Err() != nil:
		return fault.Stopping()
	case s.store == nil:
		return s.openStore(s.now())
	}
	s.loadFile()
	return nil
}

// openStore continues from where the last daemon stopped.
func (s *Scheduler) openStore(now time.Time) error {
	opened, damage, err := openOrReplace(s.options.Paths.InHost(storeName))
	if err != nil {
		return s.storeFailed(fmt.Sprintf("schedules are not running: %v; fix that, or move the file away", err))
	}
	backedUp, err := s.restoreBackup(opened, damage)
	if err != nil {
		opened.Close()
		return s.saveFailed(err)
	}
	s.problems.set(storeProblem, "")
	s.store = opened
	if !backedUp {
		s.writeBackup()
	}
	if now.Sub(opened.Handover.At).Abs() < restartGrace {
		s.timers.since = opened.Handover.Since
	}
	s.sync.load(s.zone)
	s.rebuildJobs() // first, so that a renamed entry's state does not pass for an old one
	s.cleanUp(now)
	s.rebuildJobs()
	return nil
}

// openOrReplace opens an empty store in place of a damaged one, and then describes the damage.
func openOrReplace(path string) (opened *store.Store, damage string, err error) {
	opened, err = store.Open(path)
	if _, damaged := errors.AsType[*boltdb.DamagedError](err); !damaged {
		return opened, "", err
	}
	kept, moveErr := boltdb.RenameDamaged(path)
	if moveErr != nil {
		return nil, "", err
	}
	damage = err.Error()
	if kept != "" {
		damage += "; it was renamed to " + kept
	}
	opened, err = store.Open(path)
	return opened, damage, err
}

// cleanUp closes the runs that a crash left open, and deletes schedules that are long over.
func (s *Scheduler) cleanUp(now time.Time) {
	batch := store.Batch{States: map[string]store.State{}}
	for name, state := range s.store.States {
		_, inFile := s.sync.contents.Entries[name]
		over := !inFile && s.sync.contents.Err == nil && (state.Once == nil || !state.Waiting())
		if over && now.Sub(latest(state.Created, state.Through, state.LastRun)) > keepFinished {
			batch.States[name] = store.State{}
		}
	}
	for _, run := range s.store.Runs {
		if run.Outcome == store.Running {
			run.Outcome, run.Error = store.Interrupted, "gaiad ended without warning during the run"
			batch.Runs = append(batch.Runs, &run)
			if j := s.jobs[run.Schedule]; j != nil && j.Once() {
				state := s.stateOf(j)
				batch.States[j.Name] = s.afterCut(j, state, run, state.Agent != "") // what an agent had done is not known
			}
			s.announce(run)
		}
	}
	_ = s.save(batch) // the next start tries again
}

// save writes a batch. A failure is also kept as a problem, until a write succeeds.
func (s *Scheduler) save(batch store.Batch) error {
	needsBackup := changesBackup(s.store, batch)
	if err := s.store.Save(batch); err != nil {
		return s.saveFailed(err)
	}
	if needsBackup {
		s.writeBackup()
	}
	if len(batch.Runs)+len(batch.States) > 0 {
		s.problems.set(storeProblem, "")
	}
	return nil
}

func (s *Scheduler) saveFailed(err error) error {
	return s.storeFailed(fmt.Sprintf("schedules cannot run, as their runs cannot be recorded: %v; "+
		"free some disk space, or run `gaiad restart`", err))
}

func (s *Scheduler) storeFailed(text string) error {
	s.problems.set(storeProblem, text)
	return fault.New(http.StatusServiceUnavailable, "%s", text)
}

func (s *Scheduler) stateOf(j *job) store.State { return j.stateIn(s.store.States, s.now()) }

// describeRun converts a stored run to its form in the API.
func describeRun(run store.Run) client.ScheduleRun {
	return client.ScheduleRun{
		ID: run.ID, Schedule: run.Schedule, Due: run.Due, StartedAt: run.StartedAt, DurationSeconds: run.DurationSeconds,
		Outcome: client.RunOutcome(run.Outcome), Missed: run.Missed, Output: run.Output, Cut: run.Cut, Reasoning: run.Reasoning, Error: run.Error,
		Delivery: client.Delivery(run.Delivery), DeliveryError: run.DeliveryError, RetryAt: run.RetryAt,
	}
}
