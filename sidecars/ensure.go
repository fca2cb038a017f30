package sidecars

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/settings"
)

// exitWait is how long a sidecar that refuses connections gets to be seen dying.
const exitWait = 2 * time.Second

// Ensure starts an agent unless it is running, and waits until it is ready. Callers share one start and its result.
func (s *Supervisor) Ensure(ctx context.Context, id string, request client.EnsureRequest) (client.RunningAgent, error) {
	return s.ensure(ctx, id, request, false)
}

// CheckRestart says why an agent could not be started from its files as they are now. One that runs keeps its old definition.
func (s *Supervisor) CheckRestart(id string) error {
	mode, running := s.Wanted()[id]
	if !running {
		return nil
	}
	spec, err := s.catalog.find(id)
	if err != nil {
		return err
	}
	_, err = settings.Load(s.Paths.Settings())
	var flagship string
	if err == nil {
		flagship, err = s.catalog.flagshipOf(spec)
	}
	if err == nil {
		_, err = s.catalog.programOf(spec, mode, flagship)
	}
	if err != nil {
		return startFailed(id, err)
	}
	return nil
}

// Begin is Ensure without the wait. It fails only if the start is refused.
func (s *Supervisor) Begin(id string, request client.EnsureRequest) error {
	_, _, err := s.join(context.Background(), id, request, false)
	return err
}

func (s *Supervisor) ensure(
	ctx context.Context, id string, request client.EnsureRequest, despitePause bool,
) (running client.RunningAgent, err error) {
	run, failedBefore, err := s.join(ctx, id, request, despitePause)
	if err != nil {
		return running, err
	}
	err = s.await(ctx, func() (bool, error) {
		switch {
		case run.failedStarts > failedBefore, run.condition == client.AgentFailed:
			return false, startFailed(id, run.lastErr)
		case !run.wanted():
			return false, startFailed(id, errors.New("it was stopped while it was starting"))
		case run.process == nil || !run.process.alive():
			run.signalNeeded()
			return false, nil
		}
		running = client.RunningAgent{Agent: run.describe(), Token: run.process.token}
		return true, nil
	})
	running.Installed = s.catalog.isInstalled(run.spec)
	if running.Program != nil {
		running.Harness, running.StaleHarness = *running.Program, s.catalog.isStale(running.Agent)
	}
	if running.DevSourceDir != nil && request.DevSourceDir != "" {
		running.DevSourceDir = &request.DevSourceDir // GAIA's CLI wants its own spelling back
	}
	return running, err
}

// join returns the agent's run, beginning one if need be, and how many of its starts have failed so far.
func (s *Supervisor) join(
	ctx context.Context, id string, request client.EnsureRequest, despitePause bool,
) (run *agentRun, failed int, err error) {
	spec, err := s.spec(id)
	err = cmp.Or(err, checkRequest(request))
	if err != nil {
		return nil, 0, err
	}
	if err := s.chooseFlagship(&spec, request); err != nil {
		return nil, 0, err
	}
	limits, limitsErr := settings.Load(s.Paths.Settings())
	wish := modeWish{mode: request.Mode, ifDev: checkCheckout(spec, request.DevSourceDir)}
	err = s.await(ctx, func() (joined bool, err error) {
		run = s.runs[id]
		switch {
		case s.paused[id] && !despitePause, run != nil && !run.wanted() && !run.ended:
			return false, nil
		case run.wanted():
			failed = run.failedStarts
			run.signalNeeded()
			return true, wish.check(id, run.mode)
		case limitsErr != nil:
			return false, startFailed(id, limitsErr)
		}
		run, err = s.startLocked(spec, wish, limits.MaxAgents)
		return true, err
	})
	return run, failed, err
}

func (s *Supervisor) startLocked(spec spec, wish modeWish, capacity int) (*agentRun, error) {
	mode := cmp.Or(wish.mode, strings.ToLower(strings.TrimSpace(os.Getenv(spec.ModeVariable))), userMode)
	if mode != userMode && mode != devMode {
		return nil, fault.New(http.StatusBadGateway, `cannot start agent %q: %s must be "user" or "dev", found %q`,
			spec.id, spec.ModeVariable, mode).
			Fix("correct it, then run `gaiad restart`").OfKind("start_failed")
	}
	if err := wish.check(spec.id, mode); err != nil {
		return nil, err
	}
	active := 0
	for _, run := range s.runs {
		if run.wanted() {
			active++
		}
	}
	if active >= capacity {
		return nil, fault.New(http.StatusConflict, "cannot start agent %q: the capacity of %d running agents is reached", spec.id, capacity).
			Fix("stop one with `gaiad stop-agent ID`, or run `gaiad config set max_agents N`").OfKind("capacity")
	}
	return s.beginLocked(spec, mode), nil
}

func checkRequest(request client.EnsureRequest) error {
	if request.Mode != "" && request.Mode != userMode && request.Mode != devMode {
		return fault.New(http.StatusBadRequest, `"mode" must be "user" or "dev", found %q`, request.Mode)
	}
	if request.DevSourceDir != "" && !filepath.IsAbs(request.DevSourceDir) {
		return fault.New(http.StatusBadRequest, `"dev_src_dir" must be an absolute path, found %q`, request.DevSourceDir).OfKind("mode_conflict")
	}
	return nil
}

// modeWish is how a caller wants an agent to run.
type modeWish struct {
	mode  string // empty for any
	ifDev error  // the verdict on the caller's checkout, reached before the lock as it reads the disk
}

// check compares the wish with how the agent runs, or is about to.
func (w modeWish) check(id, mode string) error {
	if w.mode != "" && w.mode != mode {
		return fault.New(http.StatusConflict, "agent %q is running in %s mode", id, mode).
			Fix("run `gaiad stop-agent %s` first", id).OfKind("mode_conflict")
	}
	if mode == devMode {
		return w.ifDev
	}
	return nil
}

// checkCheckout refuses any source folder but the agent's own. The caller's is never executed.
func checkCheckout(spec spec, callers string) error {
	if callers == "" || home.Real(callers) == home.Real(spec.DevSourceDir) {
		return nil
	}
	return fault.New(http.StatusConflict, "agent %q runs from %s, not from %s", spec.id, cmp.Or(spec.DevSourceDir, "no checkout"), callers).
		Fix("run `gaiad restart` with GAIA_SOURCE_DIR set to your checkout, or start gaiad from a Python environment rooted at %s.",
			checkoutOf(home.Real(callers))).OfKind("mode_conflict")
}

func startFailed(id string, err error) error {
	kind := "start_failed"
	switch {
	case errors.Is(err, errOutOfDate):
		kind = "out_of_date"
	case errors.Is(err, errFlagshipMissing):
		kind = "harness_missing"
	case errors.Is(err, errFlagshipUnknown):
		kind = "harness_unavailable"
	}
	return fault.New(http.StatusBadGateway, "cannot start agent %q: %w", id, err).OfKind(kind)
}

// Route returns an agent's sidecar for the relay, whose wording its errors keep. It never starts an
// agent, but it waits for one that is starting and hurries one that has crashed.
// refusedPort, if not 0, is a port that would not take a connection, and is not returned again.
func (s *Supervisor) Route(ctx context.Context, id string, refusedPort int) (found Sidecar, err error) {
	if refusedPort != 0 && !s.awaitDeath(ctx, id, refusedPort) {
		s.Suspect(id)
		return found, fault.New(http.StatusServiceUnavailable, "the sidecar for agent %q is alive but did not answer", id).
			Fix("try again; gaiad restarts it if it stays silent")
	}
	var waitingFor *agentRun
	var failedBefore int
	err = s.await(ctx, func() (bool, error) {
		run := s.runs[id]
		switch {
		case s.paused[id]:
			return false, nil
		case run != nil && run == waitingFor && (run.failedStarts > failedBefore || run.condition == client.AgentFailed):
			return false, fault.New(http.StatusBadGateway, "the sidecar for agent %q did not answer, and could not be restarted", id).
				Fix("run `gaiad agents` to see why")
		case !run.wanted():
			return false, errNotRunning
		case run.process != nil:
			found = run.sidecar(run.process)
			return true, nil
		case run != waitingFor:
			waitingFor, failedBefore = run, run.failedStarts
		}
		run.signalNeeded()
		return false, nil
	})
	if errors.Is(err, errNotRunning) {
		_, unknown := s.spec(id)
		return found, cmp.Or(unknown, error(fault.New(http.StatusServiceUnavailable, "there is no running sidecar for agent %q", id).
			Fix("start it with `gaiad start-agent %s`", id)))
	}
	return found, err
}

var errNotRunning = errors.New("not running")

func (s *Supervisor) awaitDeath(ctx context.Context, id string, port int) bool {
	ctx, cancel := context.WithTimeout(ctx, exitWait)
	defer cancel()
	err := s.await(ctx, func() (bool, error) {
		run := s.runs[id]
		return run == nil || run.process == nil || run.process.port != port, nil
	})
	return !errors.Is(err, context.DeadlineExceeded)
}

// Suspect has an agent's health checked. One that stays silent is restarted.
func (s *Supervisor) Suspect(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if run := s.runs[id]; run.wanted() && run.process != nil {
		run.signalNeeded()
	}
}
