package lemonade

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"gaiad/client"
	"gaiad/internal/clock"
	"gaiad/internal/fault"
	"gaiad/internal/plain"
)

const (
	startTimeout       = 60 * time.Second
	startGrace         = 3 * time.Second
	maxStartTimeout    = time.Hour
	orphanProbeTimeout = 7 * time.Second // for /live, before an orphan is given up
)

// attempt is one run of ensure. It goes on when its callers leave, and all of them get its result.
type attempt struct {
	reason string // its first caller's, for the journal
	done   chan struct{}
	server client.Lemonade
	err    error
}

// EnsureSoon begins Launch without waiting for it. It fails if this server is not selected or not installed.
func (s *Server) EnsureSoon(reason string) error {
	if s.gaiaMayBeLooking() {
		s.beginAfterGrace(reason)
		return nil
	}
	_, _, err := s.begin(s.life, client.LaunchRequest{}, reason)
	return err
}

// gaiaMayBeLooking reports whether a start now could trip one of GAIA's commands. That reads state.json, starts the daemon,
// takes a lease and reads the file again. If it has appeared meanwhile, the command gives up on it and tries port 13305.
func (s *Server) gaiaMayBeLooking() bool {
	_, err := Own(s.paths)
	return err != nil && s.selected() == nil && !s.noneInstalled() && len(readGAIAPin(s.paths).digests) > 0
}

// beginAfterGrace keeps nobody waiting: whoever needs the server calls Launch, as that command does next.
func (s *Server) beginAfterGrace(reason string) {
	s.update(func() {
		unlessStopped := s.starts
		s.goLocked(func() {
			if clock.Sleep(unlessStopped, startGrace) == nil {
				_, _, _ = s.begin(unlessStopped, client.LaunchRequest{}, reason)
			}
		})
	})
}

// Launch returns the server once it is healthy, and starts it if need be.
func (s *Server) Launch(ctx context.Context, request client.LaunchRequest, reason string) (client.Lemonade, error) {
	if request.Port < 0 || request.Port > 65535 || request.TimeoutSeconds < 0 || request.TimeoutSeconds > maxStartTimeout.Seconds() {
		return client.Lemonade{}, fault.New(http.StatusUnprocessableEntity,
			"port must be from 1 to 65535, and timeout_s from 0 to %.0f", maxStartTimeout.Seconds())
	}
	run, first, err := s.begin(ctx, request, reason)
	if err != nil {
		return client.Lemonade{}, err
	}
	select {
	case <-run.done:
		server := run.server
		server.Started = server.Started && first
		return server, run.err
	case <-ctx.Done():
		return client.Lemonade{}, context.Cause(ctx)
	}
}

// begin joins the attempt that is under way, or makes one unless wanted has ended.
func (s *Server) begin(wanted context.Context, request client.LaunchRequest, reason string) (run *attempt, first bool, err error) {
	if err := s.selected(); err != nil {
		return nil, false, err
	}
	if s.noneInstalled() {
		return nil, false, errNotInstalled()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if wanted.Err() != nil {
		return nil, false, context.Cause(wanted)
	}
	if s.ensuring != nil && request == (client.LaunchRequest{}) {
		return s.ensuring, false, nil
	}
	run, ctx := &attempt{reason: reason, done: make(chan struct{})}, s.starts
	if !s.goLocked(func() { s.attempt(ctx, run, request) }) {
		return nil, false, fault.Stopping()
	}
	if request == (client.LaunchRequest{}) {
		s.ensuring = run
	}
	return run, true, nil
}

// noneInstalled is true only with proof.
func (s *Server) noneInstalled() bool {
	versions, err := ListInstalled(s.paths)
	return err == nil && len(versions) == 0
}

func errNotInstalled() error {
	return fault.New(http.StatusConflict, "GAIA's Lemonade is not installed").
		Fix("run `gaiad init`, or set LEMONADE_BASE_URL to a model server that you run yourself")
}

func (s *Server) attempt(ctx context.Context, run *attempt, request client.LaunchRequest) {
	defer close(run.done)
	s.awaitWanted(ctx)
	fresh := false
	run.err = asUnavailable(s.exclusively(ctx, func() error {
		found, started, err := s.findOrStart(ctx, request)
		if err != nil {
			return err
		}
		fresh = s.accept(found, started, run.reason)
		run.server = client.Lemonade{BaseURL: found.baseURL(), Port: found.Port, Version: found.Version, Started: started, PID: found.PID}
		err = s.publish(found.record)
		if err == nil || !s.recorded(found.record) {
			return err
		}
		if fresh { // every later ensure tries again
			s.events.Warn("lemonade.unrecorded", "", "Lemonade serves, but its files are not up to date: %v", err)
		}
		return nil
	}))
	if fresh {
		s.Hooks.Ready(ctx)
	}
	s.update(func() {
		if s.ensuring == run {
			s.ensuring = nil
		}
		if ctx.Err() == nil && fault.Status(run.err) != http.StatusConflict {
			s.noteOutcomeLocked(run.err)
		}
	})
}

// findOrStart returns a server that is fit to use: the one that runs, or else a new one.
func (s *Server) findOrStart(ctx context.Context, request client.LaunchRequest) (found *lemond, started bool, err error) {
	limit := cmp.Or(clock.Duration(request.TimeoutSeconds), startTimeout)
	found, err = s.searchAndCleanUp(ctx)
	if err != nil {
		return nil, false, err
	}
	if found != nil {
		replaceFor, err := s.checkRunning(ctx, found, request, limit)
		switch {
		case errors.Is(err, errExited):
			_, _ = s.searchAndCleanUp(ctx) // it has been seen to exit
		case replaceFor == "":
			return found, false, err
		default:
			if err := s.terminate(found, replaceFor); err != nil {
				return nil, false, err
			}
		}
	}
	found, err = s.start(ctx, request.Port, limit)
	return found, true, err
}

// searchAndCleanUp is search for the holder of the lock, who also clears up after a server that has gone.
func (s *Server) searchAndCleanUp(ctx context.Context) (*lemond, error) {
	if held := s.supervisedServer(); held != nil && !held.process.Alive() {
		<-held.exitKnown // which needs the record as it is
	}
	stale, err := s.readRecord()
	if errors.Is(err, errDamaged) {
		s.renameDamaged(StatePath(s.paths))
	}
	found, err := s.search(ctx)
	if found == nil && err == nil && ctx.Err() == nil {
		s.forget(stale.PID)
		s.endOrphans()
	}
	return found, err
}

// checkRunning decides about a live server. It names the flaw for which to replace it, if there is one.
func (s *Server) checkRunning(
	ctx context.Context, found *lemond, request client.LaunchRequest, limit time.Duration,
) (replaceFor string, err error) {
	if request.Port != 0 && request.Port != found.Port {
		if request.Move {
			return "another port was asked for", nil
		}
		return "", fault.New(http.StatusConflict, "Lemonade is running on port %d already", found.Port).
			Fix("run `gaiad lemonade stop` first")
	}
	if found.APIKey == "" {
		return "its record, and with that its key, was lost", nil
	}
	orphaned, healthTimeout := found.orphaned(), probeTimeout
	if orphaned {
		healthTimeout = orphanProbeTimeout
	}
	asked := time.Now()
	state, _ := s.condition(ctx, found, probeTimeout, healthTimeout)
	frozen := ctx.Err() == nil && s.noteAnswer(found, state != client.LemonadeUnresponsive, asked)
	if state == client.LemonadeStarting {
		if s.awaitHealth(ctx, found, min(limit, time.Until(found.startDeadline()))) == nil {
			return "", nil
		}
	}
	switch {
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case state == client.LemonadeRunning:
		return s.outdated(ctx, found), nil
	case state == client.LemonadeBusy:
		return "", nil
	case found.watchable() && found.process.EndsWithin(time.Second): // a port closes a moment before its process ends
		return "", errExited
	case frozen:
		return "it has answered nothing for " + plain.Duration(frozenAfter), nil
	case orphaned:
		return "it no longer answers, and its daemon has gone", nil
	}
	return "", unavailable("Lemonade (pid %d) is running but does not answer", found.PID).
		Fix("wait a little, or run `gaiad lemonade stop` and try again; its log is %s", s.LogPath()).Retry(2 * time.Second)
}
