package scheduler

import (
	"errors"
	"fmt"
	"time"

	"gaiad/client"
	"gaiad/internal/boltdb"
	"gaiad/internal/safefile"
	"gaiad/scheduler/internal/shared"
	"gaiad/scheduler/internal/store"
)

const (
	restartGrace = time.Minute         // between one daemon's last moment and the next one's first
	keepFinished = 30 * 24 * time.Hour // a fired one-time schedule, or the state of an entry that has gone
)

// job is a schedule, from the file or from our store.
type job struct {
	shared.Entry
	inFile bool
	timer  *timer // nil unless it is ours to fire
	edited bool   // we saw it paused or with another cron, so it has missed nothing
}

func (j *job) live() bool { return j.Enabled && j.Problem == nil }

// openLocked opens the store, and picks up where the last daemon left off.
func (s *Scheduler) openLocked(now time.Time) bool {
	path := s.options.Paths.InHost(storeName)
	opened, err := store.Open(path)
	if _, damaged := errors.AsType[*boltdb.DamagedError](err); damaged {
		if kept, moveErr := safefile.SetAside(path); moveErr == nil {
			s.options.Events.Warn("schedule.damaged", "", "%v; it is set aside as %s. The schedules in %s go on, "+
				"but add again those that had --at, --agent or --timeout", err, kept, s.file.Path)
			opened, err = store.Open(path)
		}
	}
	if err != nil {
		s.troubleLocked(storeTrouble, fmt.Sprintf("schedules are not running: %v; mend that, or move the file away", err))
		return false
	}
	s.troubleLocked(storeTrouble, "")
	if s.store = opened; now.Sub(opened.Handover.At).Abs() < restartGrace {
		s.since = opened.Handover.Since
	}
	s.loadLocked()
	s.tidyLocked(now)
	s.rebuildLocked()
	return true
}

// tidyLocked closes the runs that a crash left open, and forgets schedules that are long over.
func (s *Scheduler) tidyLocked(now time.Time) {
	batch := store.Batch{States: map[string]store.State{}}
	for name, state := range s.store.States {
		_, inFile := s.entries[name]
		over := !inFile && s.troubles[readTrouble] == "" && (state.Once == nil || !state.Through.IsZero())
		if over && now.Sub(latest(state.Created, state.Through, state.LastRun)) > keepFinished {
			batch.States[name] = store.State{}
		}
	}
	for _, run := range s.store.Runs {
		if run.Outcome == client.RunRunning {
			run.Outcome, run.Error = client.RunInterrupted, "gaiad ended without warning during the run"
			batch.States[run.Schedule], batch.Runs = afterRun(s.store.States[run.Schedule], run, now), append(batch.Runs, &run)
			s.announce(run)
		}
	}
	s.saveLocked(batch)
}

// saveLocked reports whether the batch is on disk.
func (s *Scheduler) saveLocked(batch store.Batch) bool {
	err := s.store.Save(batch)
	if err != nil {
		s.troubleLocked(storeTrouble, fmt.Sprintf("schedules cannot run, as their runs cannot be recorded: %v; "+
			"free some disk space, or run `gaiad restart`", err))
	} else if len(batch.Runs)+len(batch.States) > 0 {
		s.troubleLocked(storeTrouble, "")
	}
	return err == nil
}

// stateLocked returns an entry's state, unless that belongs to an earlier schedule of its name.
func (s *Scheduler) stateLocked(entry shared.Entry) store.State {
	state := s.store.States[entry.Name]
	if !belongs(state, entry) {
		state = store.State{}
	}
	state.Created = entry.CreatedAt
	return withGAIAsRuns(entry, state, s.now())
}

func belongs(state store.State, entry shared.Entry) bool {
	return state.Created.IsZero() || state.Created.Equal(entry.CreatedAt)
}

// loadLocked takes up changes to the file. One that cannot be read leaves the schedules as they were.
func (s *Scheduler) loadLocked() {
	entries, err := s.file.Load()
	if err != nil {
		s.troubleLocked(readTrouble, unreadable(err))
		return
	}
	if s.troubleLocked(readTrouble, ""); entries != nil {
		s.entries, s.littered = entries, len(entries) > largeFile
		s.rebuildLocked()
	}
}

func unreadable(err error) string {
	return fmt.Sprintf("cannot read the schedules: %v; correct the file", err)
}

func invalid(entry shared.Entry, path string) string {
	return fmt.Sprintf("schedule %q cannot run: %v; correct it in %s", entry.Name, entry.Problem, path)
}

// rebuildLocked makes the jobs anew from the file and the store. Unchanged ones keep their timers.
func (s *Scheduler) rebuildLocked() {
	jobs := make(map[string]*job, len(s.entries))
	for name, entry := range s.entries {
		jobs[name] = &job{Entry: entry, inFile: true}
	}
	for name, state := range s.store.States {
		if once := state.Once; once != nil && (jobs[name] == nil || state.Through.IsZero()) {
			jobs[name] = &job{Entry: shared.Entry{
				Name: name, At: once.At, Prompt: once.Prompt, Sink: once.Sink, SinkArgs: once.SinkArgs,
				Enabled: !once.Paused, CreatedAt: state.Created,
			}}
		}
	}
	s.wantsLock = false
	for name, j := range jobs {
		old := s.jobs[name]
		if j.Problem != nil && (old == nil || old.Problem == nil || old.Problem.Error() != j.Problem.Error()) {
			s.options.Events.Warn("schedule.invalid", name, "%s", invalid(j.Entry, s.file.Path))
		}
		if old != nil && old.Problem == nil {
			j.inherit(old)
		}
		s.wantsLock = s.wantsLock || (j.inFile && j.live() && !fired(j.Entry, store.State{}))
	}
	s.jobs, s.stale = jobs, true
}

func (j *job) inherit(old *job) {
	switch {
	case !old.Enabled || old.Cron != j.Cron || !old.At.Equal(j.At):
		j.edited = true
	case old.CreatedAt.Equal(j.CreatedAt) && old.ResumedAt.Equal(j.ResumedAt):
		j.timer, j.edited = old.timer, old.edited
	}
}
