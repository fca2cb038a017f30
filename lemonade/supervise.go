package lemonade

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os/exec"
	"time"

	"gaiad/client"
	"gaiad/internal/clock"
	"gaiad/internal/fault"
	"gaiad/internal/logfile"
)

const (
	firstBackoff = 500 * time.Millisecond
	maxBackoff   = 30 * time.Second
	steadyAfter  = time.Minute // a server that ran this long is not in a crash loop
)

// supervised is the process that this daemon answers for.
type supervised struct {
	lemond
	exitKnown chan struct{} // closed once it is known how the process ended, or the Server closes
	exit      string        // how; set before exitKnown closes

	// Server.mu guards these.
	readySince time.Time // zero until it has been healthy
	stopping   bool      // we are stopping it
}

// history is what has gone wrong so far.
type history struct {
	restarts    int
	lastCrash   string
	lastCrashAt time.Time
	down        bool // it crashed, and has been neither started nor stopped since
	backoff     time.Duration
	restartAt   time.Time
	startError  string
}

// nextBackoff returns the pause before the next restart of a server that stayed up for uptime.
func (h *history) nextBackoff(uptime time.Duration) time.Duration {
	if uptime >= steadyAfter {
		h.backoff = 0
	}
	h.backoff = min(max(2*h.backoff, firstBackoff), maxBackoff)
	return h.backoff
}

func (s *Server) supervisedServer() (held *supervised) {
	s.update(func() { held = s.supervised })
	return held
}

// supervise watches a process and caps its logs. child is nil unless we started it.
func (s *Server) supervise(found lemond, child *exec.Cmd) *supervised {
	held := &supervised{lemond: found, exitKnown: make(chan struct{}), exit: "its status is unknown"}
	s.failures.begin()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.supervised, s.stall = held, stall{}
	running, endRunning := context.WithCancel(s.life)
	wanted, endWanted := context.WithCancel(s.starts) // ends as a stop begins, so that no swap undoes the stop
	ended := func() {
		endWanted()
		endRunning()
	}
	s.goLocked(func() { logfile.Watch(running, s.LogPath()) })
	s.goLocked(func() { s.failures.watch(running) })
	s.goLocked(func() { s.followWanted(wanted, found.Version) })
	if copied := runtimeLog(found.process, child); copied != "" {
		s.goLocked(func() { logfile.Watch(running, copied) })
	}
	if !s.goLocked(func() { s.watch(held, child, ended) }) {
		ended()
		close(held.exitKnown)
	}
	return held
}

// accept notes that a server is fit to use, and reports whether that is news.
func (s *Server) accept(found *lemond, started bool, reason string) (fresh bool) {
	if !found.watchable() {
		return false
	}
	held := s.supervisedServer()
	if held == nil || held.process != found.process {
		held = s.supervise(*found, nil)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !held.readySince.IsZero() {
		return false
	}
	held.readySince = time.Now()
	if s.history.down {
		s.history.restarts++
	}
	s.history.down = false
	if started {
		s.events.Info("lemonade.started", "", "started Lemonade %s on port %d (pid %d): %s", found.Version, found.Port, found.PID, reason)
	} else {
		s.events.Info("lemonade.adopted", "", "took over Lemonade %s on port %d (pid %d), which was running",
			found.Version, found.Port, found.PID)
	}
	return true
}

// noteOutcomeLocked keeps the last start's failure for status, and logs it once however often it repeats.
func (s *Server) noteOutcomeLocked(err error) {
	if err == nil {
		s.history.startError = ""
	} else if err.Error() != s.history.startError {
		s.history.startError = err.Error()
		s.events.Warn("lemonade.failed", "", "%v", err)
	}
}

func (s *Server) watch(held *supervised, child *exec.Cmd, ended func()) {
	err := held.process.Wait(s.life)
	ended()
	if err != nil {
		close(held.exitKnown)
		return
	}
	if child != nil {
		_ = child.Wait()
		held.exit = child.ProcessState.String()
	}
	starts, crashed := s.classifyExit(held)
	close(held.exitKnown)
	if crashed {
		_ = s.exclusively(s.life, func() error {
			_, err := s.searchAndCleanUp(s.life)
			return err
		})
		s.restart(starts, time.Since(held.readySince))
	}
}

// classifyExit tells a crash from a stop. Whoever stops the server marks its record first, and deletes that afterwards.
func (s *Server) classifyExit(held *supervised) (starts context.Context, crashed bool) {
	r, err := s.readRecord()
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case held.stopping || held.readySince.IsZero():
		return nil, false
	case errors.Is(err, fs.ErrNotExist) || (err == nil && (r.PID != held.PID || r.StopRequestedBy != 0)):
		s.events.Info("lemonade.stopped", "", "another program stopped Lemonade (pid %d)", held.PID)
		return nil, false
	}
	s.ensuring = nil // its result may be this very process
	s.history.down, s.history.lastCrashAt = true, time.Now()
	s.history.lastCrash = fmt.Sprintf("pid %d ended unexpectedly (%s)", held.PID, held.exit)
	s.events.Warn("lemonade.crashed", "", "Lemonade crashed: %s; its log is %s", s.history.lastCrash, s.LogPath())
	return s.starts, true
}

// restart brings a crashed server back, for as long as someone wants it and nobody stops it.
func (s *Server) restart(ctx context.Context, uptime time.Duration) {
	for ; s.Hooks.Wanted(); uptime = 0 {
		var pause time.Duration
		s.update(func() {
			pause = s.history.nextBackoff(uptime)
			s.history.restartAt = time.Now().Add(pause)
		})
		s.events.Info("lemonade.restarting", "", "starting Lemonade again in %s, as it is in use", pause)
		if clock.Sleep(ctx, pause) != nil {
			return
		}
		if !s.Hooks.Wanted() {
			return
		}
		run, _, err := s.begin(ctx, client.LaunchRequest{}, "it crashed while in use")
		if err != nil {
			return
		}
		<-run.done
		if run.err == nil || ctx.Err() != nil || fault.Status(run.err) == http.StatusConflict {
			return
		}
	}
}
