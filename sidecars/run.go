package sidecars

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/plain"
)

const (
	firstBackoff = 500 * time.Millisecond // doubles with each crash in a row
	maxCrashes   = 5                      // in a row, before gaiad gives up
	steadyAfter  = time.Minute            // a process that lasts this long ends the row

	hungAfter     = 2 * time.Minute // generous: a long tool call can block an agent's event loop
	recheckEvery  = 5 * time.Second
	secretRefresh = 12 * time.Hour
)

// agentRun is an agent's life from an ensure until it is stopped or given up on. One goroutine,
// supervise, starts and ends its processes, so no two can overlap.
type agentRun struct {
	spec   spec
	mode   string
	logDir string

	ctx      context.Context // ends, with the reason, when the agent is to stop
	cancel   context.CancelCauseFunc
	needed   chan struct{} // someone wants it now: cut a pause short, or check its health
	done     chan struct{}
	survivor error // set before done closes, if a process would not end

	// Guarded by Supervisor.mu.
	condition    client.Condition
	process      *process // nil unless it is ready
	ended        bool
	restarts     int
	failedStarts int // of restarts; a first start that fails ends the run
	lastErr      error
}

func (run *agentRun) wanted() bool { return run != nil && !run.ended && run.ctx.Err() == nil }

// signalNeeded is called with Supervisor.mu held. An agent that is starting can go no faster.
func (run *agentRun) signalNeeded() {
	if run.condition == client.AgentStarting {
		return
	}
	select {
	case run.needed <- struct{}{}:
	default:
	}
}

func (s *Supervisor) beginLocked(spec spec, mode string) *agentRun {
	run := &agentRun{
		spec: spec, mode: mode, logDir: s.catalog.logDirOf(spec), condition: client.AgentStarting,
		needed: make(chan struct{}, 1), done: make(chan struct{}),
	}
	run.ctx, run.cancel = context.WithCancelCause(context.Background())
	s.runs[spec.id] = run
	go func() {
		defer close(run.done)
		last := s.supervise(run)
		s.update(func() { run.condition, run.ended = last, true })
	}()
	return run
}

// supervise keeps the agent running, and returns the condition that it is left in.
func (s *Supervisor) supervise(run *agentRun) client.Condition {
	id, crashes := run.spec.id, 0
	for first, reason := true, "it was asked for"; ; first, reason = false, "it had crashed" {
		lasted, err := s.runOnce(run, reason)
		if run.ctx.Err() != nil {
			return s.stopped(run)
		}
		crashes++
		if lasted >= steadyAfter {
			crashes = 1
		}
		if first && lasted == 0 {
			s.Events.Warn("agent.failed", id, "%s did not start: %v", id, err)
			return client.AgentFailed
		}
		if crashes == maxCrashes || run.survivor != nil {
			s.Events.Warn("agent.failed", id, "%s is left stopped after %d crashes in a row: %v", id, crashes, err)
			return client.AgentFailed
		}

		pause := firstBackoff << (crashes - 1)
		s.Events.Warn("agent.crashed", id, "%s restarts in %s: %v", id, pause, err)
		if lasted == 0 {
			s.update(func() { run.condition, run.failedStarts = client.AgentRestarting, run.failedStarts+1 })
		}
		select {
		case <-time.After(pause):
		case <-run.needed:
		case <-run.ctx.Done():
			return s.stopped(run)
		}
		s.update(func() {
			run.condition, run.restarts = client.AgentStarting, run.restarts+1
			select {
			case <-run.needed: // this start answers it
			default:
			}
		})
	}
}

func (s *Supervisor) stopped(run *agentRun) client.Condition {
	s.Events.Info("agent.stopped", run.spec.id, "%s stopped: %v", run.spec.id, context.Cause(run.ctx))
	return client.AgentStopped
}

// runOnce sees one process from its start to its end. lasted is 0 if it never became ready.
func (s *Supervisor) runOnce(run *agentRun, reason string) (lasted time.Duration, err error) {
	id := run.spec.id
	defer s.OnExit(id) // its secrets are void by then, so it cannot take the slot again
	p, err := s.launchFn(run.ctx, run.spec, run.mode)
	if err != nil {
		s.update(func() {
			if run.ctx.Err() == nil {
				run.lastErr = err
			}
		})
		return 0, err
	}
	s.OnReady(run.ctx, run.sidecar(p))
	s.Events.Info("agent.started", id, "%s %s started in %s mode (pid %d, port %d): %s",
		id, p.versions.Agent, run.mode, p.leader.PID, p.port, reason)
	s.update(func() { run.condition, run.process = client.AgentRunning, p })

	ready := time.Now()
	cause := s.watch(run, p)
	lasted = max(time.Since(ready), 1)
	s.update(func() {
		run.condition, run.process = client.AgentRestarting, nil
		if cause == nil {
			run.condition = client.AgentStopped
		}
	})
	s.OnExit(id)
	if err := p.end(); err != nil {
		run.survivor = fault.New(http.StatusInternalServerError, "agent %q did not stop: %w", id, err)
		s.Events.Warn("agent.survived", id, "%v", run.survivor)
	}
	if cause != nil {
		err = p.failed(cause)
		s.update(func() { run.lastErr = err })
	}
	return lasted, err
}

// watch returns why the process must be replaced, or nil when the agent is to stop.
// It probes only on suspicion: uvicorn logs every request, and an idle machine should write nothing.
func (s *Supervisor) watch(run *agentRun, p *process) error {
	var recheck <-chan time.Time
	misses := 0 // counted rather than timed, so that a suspend is not taken for silence
	for refresh := time.Tick(secretRefresh); ; {
		select {
		case <-run.ctx.Done():
			return nil
		case <-p.exited:
			return fmt.Errorf("it ended (%s)", p.exitReason())
		case <-refresh:
			refreshSecretFile(p.secretFile)
			continue
		case <-run.needed:
			if misses > 0 {
				continue
			}
		case <-recheck:
		}

		recheck = time.After(recheckEvery)
		if p.healthy(run.ctx) {
			misses, recheck = 0, nil
			s.setResponsive(run, client.AgentRunning)
			continue
		}
		misses++
		if misses > int(hungAfter/recheckEvery) && (s.Answering == nil || !s.Answering(run.spec.id)) {
			return errors.New("it did not answer its health check for " + plain.Duration(hungAfter))
		}
		if misses > 1 {
			s.setResponsive(run, client.AgentUnresponsive) // one miss may only be a process that is just dying
		}
	}
}

func (s *Supervisor) setResponsive(run *agentRun, condition client.Condition) {
	var previous client.Condition
	s.update(func() { previous, run.condition = run.condition, condition })
	if previous != condition {
		s.Events.Warn("agent."+string(condition), run.spec.id, "%s is now %s, by its health check", run.spec.id, condition)
	}
}
