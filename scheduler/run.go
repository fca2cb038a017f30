package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/plain"
	"gaiad/scheduler/internal/shared"
	"gaiad/scheduler/internal/store"
)

const (
	defaultLimit = 30 * time.Minute
	longestLimit = 2 * time.Hour // the longest that the slot can be held
	maxOutput    = 256 << 10
	maxError     = 1000
)

func newRun(name string, due, now time.Time) *store.Run {
	return &store.Run{ScheduleRun: client.ScheduleRun{Schedule: name, Due: due, StartedAt: now, Outcome: client.RunRunning}}
}

// RunNow runs a schedule, even a paused one, and returns once its sink has been tried.
func (s *Scheduler) RunNow(ctx context.Context, name string) (client.ScheduleRun, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	var result <-chan client.ScheduleRun
	err := s.withJob(name, func(j *job) error {
		run := newRun(name, time.Time{}, s.now())
		switch {
		case j.Problem != nil:
			return fault.New(http.StatusConflict, "%s", invalid(j.Entry, s.file.Path))
		case s.options.Draining():
			return fault.Stopping()
		case s.running[name]:
			return fault.New(http.StatusConflict, "schedule %q is running already", name).Fix("see `gaiad schedule history` for its result")
		case !s.saveLocked(store.Batch{Runs: []*store.Run{run}}):
			return s.storeFaultLocked()
		}
		result = s.startLocked(ctx, j.Entry, *run)
		return nil
	})
	if err != nil {
		return client.ScheduleRun{}, err
	}
	return <-result, nil
}

// startLocked carries out a run that is in the history already.
func (s *Scheduler) startLocked(ctx context.Context, entry shared.Entry, run store.Run) <-chan client.ScheduleRun {
	state := s.stateLocked(entry)
	task := Task{Schedule: entry.Name, Prompt: entry.Prompt, Agent: state.Agent, Limit: cmp.Or(state.Limit, defaultLimit)}
	result := make(chan client.ScheduleRun, 1)
	s.running[entry.Name], s.stale = true, true
	s.workers.Go(func() {
		output, err := s.ask(ctx, task)
		s.conclude(ctx, &run, output, err)
		s.change(func() { s.recordLocked(entry, &run) })
		if s.announce(run); run.Delivery == client.DeliveryPending {
			s.deliver(entry, &run)
		}
		s.change(func() {
			delete(s.running, entry.Name)
			if run.Delivery != "" {
				s.saveLocked(store.Batch{Runs: []*store.Run{&run}})
			}
			s.stale = true
			s.passLocked()
		})
		result <- run.ScheduleRun
	})
	return result
}

func (s *Scheduler) change(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

// ask returns the answer, or as much of it as came before the error.
func (s *Scheduler) ask(ctx context.Context, task Task) (string, error) {
	if task.Prompt == "" {
		return "", errors.New("a skill cannot be scheduled; give the schedule a prompt")
	}
	select {
	case s.turns <- struct{}{}:
		defer func() { <-s.turns }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, task.Limit)
	defer cancel()
	var answer strings.Builder
	err := s.options.Ask(ctx, task, func(piece string) {
		if answer.Len() <= maxOutput {
			answer.WriteString(piece)
		}
	})
	output := answer.String()
	if len(output) > maxOutput {
		output = strings.ToValidUTF8(output[:maxOutput], "") + "\n[cut at " + plain.Bytes(maxOutput) + "]"
	}
	switch {
	case err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded):
		err = fmt.Errorf("it did not finish within its limit of %s; add it again with a longer --timeout", plain.Duration(task.Limit))
	case err == nil && strings.TrimSpace(output) == "":
		err = errors.New("the answer was empty")
	}
	return output, err
}

func (s *Scheduler) conclude(ctx context.Context, run *store.Run, output string, err error) {
	run.Output, run.DurationSeconds = output, max(s.now().Sub(run.StartedAt).Seconds(), 0)
	switch {
	case err == nil:
		run.Outcome, run.Delivery = client.RunOK, client.DeliveryPending
	case s.life.Err() != nil || s.options.Draining():
		run.Outcome, run.Error = client.RunInterrupted, "gaiad stopped or restarted during the run"
	case ctx.Err() != nil:
		run.Outcome, run.Error = client.RunInterrupted, "whoever asked for the run cancelled it"
	default:
		run.Outcome, run.Error = client.RunFailed, plain.Cut(err.Error(), maxError)
	}
}

// recordLocked saves a run's result. If that fails, the answer is still delivered.
func (s *Scheduler) recordLocked(entry shared.Entry, run *store.Run) {
	batch := store.Batch{Runs: []*store.Run{run}}
	if j := s.jobs[entry.Name]; j != nil && j.CreatedAt.Equal(entry.CreatedAt) {
		batch.States = map[string]store.State{entry.Name: afterRun(s.stateLocked(entry), *run, s.now())}
	}
	s.saveLocked(batch)
}

func afterRun(state store.State, run store.Run, now time.Time) store.State {
	if state.LastError = run.Error; run.Outcome == client.RunOK {
		state.LastRun, state.Failures = now, 0
	} else {
		state.Failures, state.LastFailed = state.Failures+1, now
	}
	return state
}

func (s *Scheduler) announce(run store.Run) {
	if run.Outcome == client.RunOK {
		s.options.Events.Info("schedule.ran", run.Schedule, "schedule %q ran in %s", run.Schedule, plain.Seconds(run.DurationSeconds))
	} else {
		s.options.Events.Warn("schedule.failed", run.Schedule, "schedule %q failed: %s", run.Schedule, run.Error)
	}
}
