package scheduler

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"gaiad/client"
	"gaiad/internal/clock"
	"gaiad/internal/fault"
	"gaiad/internal/plain"
	"gaiad/scheduler/internal/store"
)

const (
	maxConcurrentRuns = 4 // more would only wait for the model
	defaultLimit      = 30 * time.Minute
	longestLimit      = 2 * time.Hour // the longest that the slot can be held
	maxOutput         = 256 << 10
	maxReasoning      = 16000
	maxError          = 1000
	maxCuts           = 3 // of one one-time schedule, whose run may be what brings the machine down
)

// activeRun passes between the loop and the goroutine that does its current step. One of them has it at a time.
type activeRun struct {
	store.Run
	job   *job // nil in a retry for a schedule that was removed
	step  step
	acted bool          // see Answer
	done  chan struct{} // closed at the end, if someone is waiting
}

type step int

const (
	asking step = iota
	delivering
	retrying
)

// RunNow runs a schedule, even a paused one, and returns once its sink has been tried.
func (s *Scheduler) RunNow(ctx context.Context, name string) (client.ScheduleRun, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	run := &activeRun{done: make(chan struct{})}
	if err := s.inLoop(ctx, func() error { return s.startAsked(ctx, name, run) }); err != nil {
		return client.ScheduleRun{}, err
	}
	<-run.done
	return describeRun(run.Run), nil
}

// Start is RunNow for a caller that does not wait. The run goes on without it.
func (s *Scheduler) Start(ctx context.Context, name string) error {
	return s.inLoop(ctx, func() error { return s.startAsked(s.life, name, &activeRun{}) })
}

func (s *Scheduler) startAsked(ctx context.Context, name string, run *activeRun) error {
	j, err := s.findJob(name)
	switch {
	case err != nil:
		return err
	case j.Problem != nil:
		return fault.New(http.StatusConflict, "%s", invalid(j.Entry, s.file.Path))
	case s.options.Draining():
		return fault.Stopping()
	case s.running[name]:
		return fault.New(http.StatusConflict, "schedule %q is running already", name).Fix("see `gaiad schedule history` for its result")
	}
	run.job, run.Run = j, store.Run{Schedule: name, StartedAt: s.now(), Outcome: store.Running}
	if err := s.save(store.Batch{Runs: []*store.Run{&run.Run}}); err != nil {
		return err
	}
	s.startRun(ctx, run)
	return nil
}

// startRun begins a run that is in the history already.
func (s *Scheduler) startRun(ctx context.Context, run *activeRun) {
	state := s.stateOf(run.job)
	task := Task{
		Schedule: run.Schedule, Prompt: run.job.Prompt, Agent: state.Agent, Limit: cmp.Or(state.Limit, defaultLimit),
		Model: state.Model, NoInterrupt: state.NoInterrupt, Allow: strings.Fields(state.Allow),
	}
	s.running[run.Schedule], s.stale = true, true
	byHand, once := run.Due.IsZero(), run.job.Once()
	mustWait := func() bool { return !byHand && defers(s.options.Deferral(), once) }
	go func() {
		answer, err := s.ask(ctx, task, mustWait)
		run.Cut, run.Reasoning = answer.Cut, plain.Cut(answer.Reasoning, maxReasoning)
		run.acted = answer.Acted
		s.setOutcome(ctx, &run.Run, answer.Text, err)
		s.results <- run
	}()
}

// takePlace waits for a place among the askers. A pause may begin meanwhile, and the run then waits for its end too.
func (s *Scheduler) takePlace(ctx context.Context, mustWait func() bool) error {
	for {
		select {
		case s.askers <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
		if !mustWait() {
			return nil
		}
		<-s.askers
		if err := clock.Sleep(ctx, time.Second); err != nil {
			return err
		}
	}
}

// ask returns the answer, or as much of it as came before the error.
func (s *Scheduler) ask(ctx context.Context, task Task, mustWait func() bool) (answer Answer, err error) {
	if task.Prompt == "" {
		return answer, fault.Errorf("a skill cannot be scheduled").Fix("give the schedule a prompt")
	}
	if err := s.takePlace(ctx, mustWait); err != nil {
		return answer, err
	}
	defer func() { <-s.askers }()
	deadline := time.Now().Add(task.Limit)
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	answer, err = s.options.Ask(ctx, task)
	if len(answer.Text) > maxOutput {
		answer.Text = strings.ToValidUTF8(answer.Text[:maxOutput], "") + "\n[cut at " + plain.Bytes(maxOutput) + "]"
	}
	switch {
	case err != nil && !time.Now().Before(deadline): // not ctx.Err, as the slot's timer for the same limit can fire first
		err = fault.Errorf("it did not finish within its limit of %s", plain.Duration(task.Limit)).Fix("add it again with a longer --timeout")
	case err == nil && strings.TrimSpace(answer.Text) == "":
		err = errors.New("the answer was empty")
	case err == nil && answer.Cut:
		answer.Text += "\n[cut at the model's length limit]"
	}
	return answer, err
}

func (s *Scheduler) setOutcome(ctx context.Context, run *store.Run, output string, err error) {
	run.Output, run.DurationSeconds = output, max(s.now().Sub(run.StartedAt).Seconds(), 0)
	switch {
	case err == nil:
		run.Outcome, run.Delivery = store.OK, store.Pending
	case errors.Is(err, client.ErrHeldBack):
		run.Outcome, run.Error = store.HeldBack, plain.Cut(err.Error(), maxError)
		if strings.TrimSpace(output) != "" { // the rest of the work may be done, and its owner should hear
			run.Delivery = store.Pending
		}
	case s.life.Err() != nil || s.options.Draining():
		run.Outcome, run.Error = store.Interrupted, "gaiad stopped or restarted during the run"
	case ctx.Err() != nil:
		run.Outcome, run.Error = store.Interrupted, "whoever asked for the run cancelled it"
	default:
		run.Outcome, run.Error = store.Failed, plain.Cut(fault.WithoutLogTail(err), maxError) // it reaches the journal
	}
}

// record saves a result, with all others that are waiting, in one write. It then starts each run's next step.
func (s *Scheduler) record(first *activeRun) {
	runs := append(s.waitingResults(), first)
	batch := store.Batch{States: map[string]store.State{}}
	for _, run := range runs {
		batch.Runs = append(batch.Runs, &run.Run)
		if j := s.jobs[run.Schedule]; run.step == asking && j != nil && j.CreatedAt.Equal(run.job.CreatedAt) {
			batch.States[j.Name] = s.afterCut(j, afterRun(s.stateOf(j), run.Run, s.now()), run.Run, run.acted)
		}
	}
	_ = s.save(batch) // an answer is delivered even if it cannot be saved

	var waiters []chan struct{}
	for _, run := range runs {
		finished := s.nextStep(run)
		if finished && run.done != nil {
			waiters = append(waiters, run.done)
		}
	}
	s.stale = true
	if len(s.running) <= maxConcurrentRuns || len(waiters) > 0 { // a long queue of runs gets one pass a second
		s.poll()
	}
	for _, done := range waiters {
		close(done)
	}
}

func (s *Scheduler) waitingResults() (runs []*activeRun) {
	for {
		select {
		case run := <-s.results:
			runs = append(runs, run)
		default:
			return runs
		}
	}
}

func (s *Scheduler) nextStep(run *activeRun) (finished bool) {
	switch run.step {
	case retrying:
		s.delivery.retrying = false
		return true
	case asking:
		s.announce(run.Run)
		if run.Delivery == store.Pending {
			s.startDelivery(run)
			return false
		}
	}
	delete(s.running, run.Schedule)
	return true
}

// awaitResults returns once no run or delivery is in progress.
func (s *Scheduler) awaitResults() {
	for len(s.running) > 0 || s.delivery.retrying {
		s.record(<-s.results)
	}
}

// afterRun counts a failure. A run that was interrupted says nothing about its schedule.
func afterRun(state store.State, run store.Run, now time.Time) store.State {
	switch run.Outcome {
	case store.OK:
		state.LastRun, state.Failures, state.LastError = now, 0, ""
	case store.Failed, store.HeldBack:
		state.LastFailed, state.Failures, state.LastError = now, state.Failures+1, run.Error
	}
	return state
}

// afterCut has the next daemon run a one-time schedule whose run a stop cut off. If that might repeat an action, it counts a failure.
func (s *Scheduler) afterCut(j *job, state store.State, run store.Run, mayHaveActed bool) store.State {
	if run.Outcome != store.Interrupted || !j.Once() || !run.Due.Equal(j.At) {
		return state
	}
	cuts := 0
	for _, earlier := range s.store.Runs {
		if earlier.Schedule == run.Schedule && earlier.Due.Equal(run.Due) {
			cuts++
		}
	}
	state.Again = !mayHaveActed && cuts < maxCuts
	if !state.Again {
		state.LastFailed, state.Failures, state.LastError = s.now(), state.Failures+1, run.Error
	}
	return state
}

func (s *Scheduler) announce(run store.Run) {
	switch run.Outcome {
	case store.OK:
		s.options.Events.Info("schedule.ran", run.Schedule, "schedule %q ran in %s", run.Schedule, plain.Seconds(run.DurationSeconds))
	case store.Interrupted:
		s.options.Events.Warn("schedule.interrupted", run.Schedule, "schedule %q was interrupted: %s", run.Schedule, run.Error)
	default:
		s.options.Events.Warn("schedule.failed", run.Schedule, "schedule %q failed: %s", run.Schedule, run.Error)
	}
}
