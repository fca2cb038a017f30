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

// tenure is an agent's life from an ensure until it is stopped or given up on. One goroutine,
// supervise, starts and ends its processes, so no two can overlap.
type tenure struct {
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
	failedStarts int // of restarts; a first start that fails ends the tenure
	lastErr      error
}

func (t *tenure) wanted() bool { return t != nil && !t.ended && t.ctx.Err() == nil }

// nudge is called with Supervisor.mu held. An agent that is starting can go no faster.
func (t *tenure) nudge() {
	if t.condition == client.AgentStarting {
		return
	}
	select {
	case t.needed <- struct{}{}:
	default:
	}
}

func (s *Supervisor) beginLocked(spec spec, mode string) *tenure {
	t := &tenure{
		spec: spec, mode: mode, logDir: s.catalogue.logDirOf(spec), condition: client.AgentStarting,
		needed: make(chan struct{}, 1), done: make(chan struct{}),
	}
	t.ctx, t.cancel = context.WithCancelCause(context.Background())
	s.tenures[spec.id] = t
	go func() {
		defer close(t.done)
		last := s.supervise(t)
		s.update(func() { t.condition, t.ended = last, true })
	}()
	return t
}

// supervise keeps the agent running, and returns the condition that it is left in.
func (s *Supervisor) supervise(t *tenure) client.Condition {
	id, crashes := t.spec.id, 0
	for first, reason := true, "it was asked for"; ; first, reason = false, "it had crashed" {
		lasted, err := s.runOnce(t, reason)
		if t.ctx.Err() != nil {
			s.Events.Info("agent.stopped", id, "%s stopped: %v", id, context.Cause(t.ctx))
			return client.AgentStopped
		}
		crashes++
		if lasted >= steadyAfter {
			crashes = 1
		}
		if first && lasted == 0 {
			s.Events.Warn("agent.failed", id, "%s did not start: %v", id, err)
			return client.AgentFailed
		}
		if crashes == maxCrashes || t.survivor != nil {
			s.Events.Warn("agent.failed", id, "%s is left stopped after %d crashes in a row: %v", id, crashes, err)
			return client.AgentFailed
		}

		pause := firstBackoff << (crashes - 1)
		s.Events.Warn("agent.crashed", id, "%s restarts in %s: %v", id, pause, err)
		if lasted == 0 {
			s.update(func() { t.condition, t.failedStarts = client.AgentRestarting, t.failedStarts+1 })
		}
		select {
		case <-time.After(pause):
		case <-t.needed:
		case <-t.ctx.Done():
			return client.AgentStopped
		}
		s.update(func() {
			t.condition, t.restarts = client.AgentStarting, t.restarts+1
			select {
			case <-t.needed: // this start answers it
			default:
			}
		})
	}
}

// runOnce sees one process from its start to its end. lasted is 0 if it never became ready.
func (s *Supervisor) runOnce(t *tenure, reason string) (lasted time.Duration, err error) {
	id := t.spec.id
	defer s.OnExit(id) // its secrets are void by then, so it cannot take the slot again
	p, err := s.launchFn(t.ctx, t.spec, t.mode)
	if err != nil {
		s.update(func() {
			if t.ctx.Err() == nil {
				t.lastErr = err
			}
		})
		return 0, err
	}
	s.OnReady(t.ctx, t.sidecar(p))
	s.Events.Info("agent.started", id, "%s %s started in %s mode (pid %d, port %d): %s", id, p.versions.Agent, t.mode, p.leader.PID, p.port, reason)
	s.update(func() { t.condition, t.process = client.AgentRunning, p })

	ready := time.Now()
	cause := s.watch(t, p)
	lasted = max(time.Since(ready), 1)
	s.update(func() {
		t.condition, t.process = client.AgentRestarting, nil
		if cause == nil {
			t.condition = client.AgentStopped
		}
	})
	s.OnExit(id)
	if err := p.end(); err != nil {
		t.survivor = fault.New(http.StatusInternalServerError, "agent %q did not stop: %w", id, err)
		s.Events.Warn("agent.survived", id, "%v", t.survivor)
	}
	if cause != nil {
		err = p.failed(cause)
		s.update(func() { t.lastErr = err })
	}
	return lasted, err
}

// watch returns why the process must be replaced, or nil when the agent is to stop.
// It probes only on suspicion: uvicorn logs every request, and an idle machine should write nothing.
func (s *Supervisor) watch(t *tenure, p *process) error {
	var recheck <-chan time.Time
	misses := 0 // counted rather than timed, so that a suspend is not taken for silence
	for refresh := time.Tick(secretRefresh); ; {
		select {
		case <-t.ctx.Done():
			return nil
		case <-p.exited:
			return fmt.Errorf("it ended (%s)", p.exitReason())
		case <-refresh:
			refreshSecretFile(p.secretFile)
			continue
		case <-t.needed:
			if misses > 0 {
				continue
			}
		case <-recheck:
		}

		recheck = time.After(recheckEvery)
		if p.healthy(t.ctx) {
			misses, recheck = 0, nil
			s.setResponsive(t, client.AgentRunning)
		} else if misses++; misses > int(hungAfter/recheckEvery) {
			return errors.New("it did not answer its health check for " + plain.Duration(hungAfter))
		} else if misses > 1 {
			s.setResponsive(t, client.AgentUnresponsive) // one miss may only be a process that is just dying
		}
	}
}

func (s *Supervisor) setResponsive(t *tenure, condition client.Condition) {
	s.update(func() {
		if t.condition != condition {
			t.condition = condition
			s.Events.Warn("agent."+string(condition), t.spec.id, "%s is now %s, by its health check", t.spec.id, condition)
		}
	})
}
