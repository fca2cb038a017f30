package lemonade

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"time"

	"gaiad/internal/filelock"
	"gaiad/internal/loopback"
	"gaiad/internal/proc"
)

// A stop asks, then signals, then kills. The real server can hang at either of the first two.
const (
	askingGrace    = 3 * time.Second
	signalGrace    = 4 * time.Second
	closingLockCap = 2 * time.Second
)

// Stop stops the server, whoever started it, and calls off any start or restart. The next need starts it again.
func (s *Server) Stop(ctx context.Context, reason string) (stopped bool, err error) {
	s.update(func() {
		s.endStarts(unavailable("Lemonade was stopped before it was ready").Fix("try again"))
		s.starts, s.endStarts = context.WithCancelCause(s.life)
		s.ensuring = nil
		s.history.down, s.history.restartAt, s.history.startError = false, time.Time{}, ""
	})
	return s.StopIf(ctx, reason, func() bool { return true })
}

// StopIf stops the server if confirm agrees. No start or takeover comes between the two.
func (s *Server) StopIf(ctx context.Context, reason string, confirm func() bool) (stopped bool, err error) {
	if _, err := os.Stat(s.paths.Lemonade); err != nil {
		return s.stopOurs(ctx, reason)
	}
	s.announceStop(ctx)
	err = s.exclusively(ctx, func() error {
		found, err := s.searchAndCleanUp(ctx)
		stopped = found != nil && confirm()
		if !stopped {
			return err
		}
		return s.terminate(found, reason)
	})
	return stopped && err == nil, asUnavailable(err)
}

func (s *Server) announceStop(ctx context.Context) {
	if s.Hooks.Stopping != nil {
		s.Hooks.Stopping(ctx)
	}
}

// StopLeftover stops a server that no daemon is left to stop. It leaves one that the user has made their external server.
func (s *Server) StopLeftover(ctx context.Context) (stopped bool, err error) {
	if found := s.find(ctx); found != nil && s.isExternalTarget(found) {
		return false, nil
	}
	return s.stopOurs(ctx, "gaiad was stopped")
}

func (s *Server) isExternalTarget(found *lemond) bool {
	target, _ := Choose(s.paths)
	address, err := url.Parse(target.BaseURL)
	return err == nil && loopback.IsHost(address.Host) && address.Port() == strconv.Itoa(found.Port)
}

// stopOurs stops the server unless another daemon owns it. It waits little for the lock, and works
// from memory in a home that has been deleted, where it creates nothing.
func (s *Server) stopOurs(ctx context.Context, reason string) (stopped bool, err error) {
	look := func(ctx context.Context) (*lemond, error) { return s.find(ctx), nil }
	if _, err := os.Stat(s.lockPath()); err == nil {
		if lock, err := filelock.Wait(ctx, s.lockPath(), closingLockCap); err == nil {
			defer lock.Release()
			look = s.searchAndCleanUp
		}
	}
	found, err := look(ctx)
	if found == nil || found.ownedByAnotherDaemon() {
		return false, err
	}
	err = s.terminate(found, reason)
	return err == nil, err
}

// terminate ends a server and its models, and confirms that they have gone. Once begun it runs to its end.
func (s *Server) terminate(found *lemond, reason string) error {
	if !found.proven {
		return unavailable("cannot prove that process %d is this home's Lemonade, so it was left alone", found.PID).
			Fix("end the server on port %d yourself", found.Port)
	}
	s.update(func() {
		if s.supervised != nil && s.supervised.process == found.process {
			s.supervised.stopping = true
		}
	})
	if r, err := s.readRecord(); err == nil && r.PID == found.PID {
		r.StopRequestedBy = os.Getpid()
		_ = s.writeRecord(r) // at worst, someone else logs a crash
	}
	children := found.descendants()
	if found.process.Alive() && !found.exitsOnRequest() && !found.exitsOnSignal() {
		s.events.Warn("lemonade.killed", "", "Lemonade (pid %d) did not end when told to, so it is being killed", found.PID)
		children = append(children, found.descendants()...)
	}
	if err := proc.Stop(0, append([]proc.Process{found.process}, children...)...); err != nil {
		return unavailable("cannot stop Lemonade: %w", err)
	}
	s.forget(found.PID)
	s.endOrphans()
	s.events.Info("lemonade.stopped", "", "stopped Lemonade (pid %d): %s", found.PID, reason)
	return nil
}

// exitsOnRequest tries the quickest clean stop; after a signal, even an idle server lingers for seconds.
func (l *lemond) exitsOnRequest() bool {
	ctx, cancel := context.WithTimeout(context.Background(), askingGrace)
	defer cancel()
	if !l.requiresKey(ctx) {
		return false // whoever is on the port may be someone else's Lemonade
	}
	admin := l.unprefixed()
	if getenv, err := l.process.Getenv(); err == nil {
		admin.Key = cmp.Or(getenv("LEMONADE_ADMIN_API_KEY"), admin.Key)
	}
	return admin.Call(ctx, http.MethodPost, "/internal/shutdown", nil, nil) == nil && l.process.Wait(ctx) == nil
}

// exitsOnSignal signals the server alone: if its model died first, it would start another.
func (l *lemond) exitsOnSignal() bool {
	_ = l.process.Terminate() // the wait below checks the result
	return l.process.EndsWithin(signalGrace)
}
