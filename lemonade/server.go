// Package lemonade owns GAIA's embedded model server: its files, its process and its API.
//
// The server is not installed, stopped, starting, running, busy, unresponsive or restarting. Each
// ensure runs on a goroutine of its own, which callers share. A running process has a goroutine that
// waits for its exit, one that looks for a newly wanted version, and one that caps each log.
// Server.changing and GAIA's instance.lock order starts, takeovers and stops; Server.mu guards the
// fields, and is never held across a wait.
package lemonade

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"gaiad/client"
	"gaiad/internal/events"
	"gaiad/internal/fault"
	"gaiad/internal/filelock"
	"gaiad/internal/home"
)

// lockWait is how long GAIA's own commands wait for the lock, too.
const lockWait = 90 * time.Second

// Hooks connect a Server to the rest of the daemon.
type Hooks struct {
	Ready  func(context.Context) // after each start or takeover, before Launch returns
	Wanted func() bool           // whether a crashed server should be started again
	Idle   func() bool           // whether the server may be replaced by the wanted version; nil for never

	Stopping func(context.Context) // before a stop, which may yet be called off; it may be nil
	Lasting  func() (port int)     // where the server can be reached even after a stop, or 0; it may be nil
}

// Server is the embedded Lemonade of one home. It is safe for concurrent use.
type Server struct {
	Hooks Hooks // set before any other use

	paths  home.Paths
	events *events.Journal

	life     context.Context
	endLife  context.CancelCauseFunc
	workers  sync.WaitGroup
	failures *modelFailures
	changing *semaphore.Weighted // held while a start, a takeover or a stop is under way

	mu         sync.Mutex      // guards the rest, and is never held across a wait
	starts     context.Context // ended by a stop, to call off starts and restarts
	endStarts  context.CancelCauseFunc
	ensuring   *attempt
	supervised *supervised
	stall      stall
	silence    silence
	lastLoaded []client.LoadedModel // at the last health call that was answered
	history    history
	upgrade    upgrade
}

// New returns the home's server. It does no work until it is asked to. Close it when done.
func New(paths home.Paths, journal *events.Journal) *Server {
	s := &Server{paths: paths, events: journal, changing: semaphore.NewWeighted(1)}
	s.failures = &modelFailures{path: s.LogPath(), events: journal}
	s.life, s.endLife = context.WithCancelCause(context.Background())
	s.starts, s.endStarts = context.WithCancelCause(s.life)
	return s
}

// Standalone returns the home's server to a command that has no daemon to ask.
// It is for Status, Unload, Stop and StopLeftover, which leave nothing to close.
func Standalone(paths home.Paths) *Server { return New(paths, events.NewJournal(io.Discard)) }

// Close ends the Server's own work. Unless keepRunning leaves the process to the next daemon, it
// then stops it, within about 15 seconds whatever that process does.
func (s *Server) Close(keepRunning bool) error {
	s.update(func() { s.endLife(fault.Stopping()) })
	s.workers.Wait()
	if keepRunning || (s.external() && !s.displaced()) {
		return nil
	}
	s.announceStop(context.Background())
	_, err := s.stopOurs(context.Background(), "gaiad is stopping")
	return err
}

func (s *Server) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

// goLocked runs work that Close waits for, and reports false if it is too late for that.
func (s *Server) goLocked(work func()) bool {
	if s.life.Err() != nil {
		return false
	}
	s.workers.Go(work)
	return true
}

// exclusively runs change while no other goroutine or process starts or stops the server.
func (s *Server) exclusively(ctx context.Context, change func() error) error {
	if s.changing.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	defer s.changing.Release(1)
	lock, err := filelock.Wait(ctx, s.lockPath(), lockWait)
	if errors.Is(err, filelock.ErrHeld) {
		return unavailable("another program has been starting or stopping Lemonade for %s", lockWait).
			Fix("wait for it, or end it; it holds %s", s.lockPath())
	}
	if err != nil {
		return err
	}
	defer lock.Release()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return change()
}

func (s *Server) lockPath() string { return s.inRoot("instance.lock") }

// external reports whether another server is in use, so that this one is to be left alone.
func (s *Server) external() bool {
	target, err := Choose(s.paths)
	return err == nil && target.External()
}

// displaced reports whether the server that this daemon runs has been replaced by another in the settings.
func (s *Server) displaced() bool {
	held := s.supervisedServer()
	return held != nil && held.process.Alive() && s.external() && !s.isExternalTarget(&held.lemond)
}

// selected fails unless this is the server in use.
func (s *Server) selected() error {
	target, err := Choose(s.paths)
	if err != nil {
		return fault.New(http.StatusConflict, "%w", err)
	}
	if !target.External() {
		return nil
	}
	refusal := fault.New(http.StatusConflict, "the model server in use is the external one at %s, which gaiad leaves alone", target.BaseURL)
	if target.Source == client.SourceEnv {
		return refusal.Fix("to use GAIA's own, unset LEMONADE_BASE_URL and run `gaiad restart`")
	}
	return refusal.Fix("to use GAIA's own, run `gaiad config set lemonade_mode gaia`")
}

func unavailable(format string, args ...any) *fault.Error {
	return fault.New(http.StatusServiceUnavailable, format, args...)
}

// asUnavailable gives a failure that has no status yet the one for a failed start or stop.
func asUnavailable(err error) error {
	if err == nil || fault.StatusOr(err, 0) != 0 {
		return err
	}
	return unavailable("%w", err)
}
