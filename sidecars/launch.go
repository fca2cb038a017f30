package sidecars

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"gaiad/client"
	"gaiad/internal/clock"
	"gaiad/internal/fault"
	"gaiad/internal/logfile"
	"gaiad/internal/loopback"
	"gaiad/internal/plain"
	"gaiad/internal/proc"
	"gaiad/internal/proctree"
	"gaiad/internal/secret"
)

const (
	launchAttempts = 3 // an early exit may only mean that someone took the port
	healthTryLimit = time.Second
	versionLimit   = 5 * time.Second
	logTailSize    = 2000
)

// process is one spawn of an agent.
type process struct {
	leader        proc.Process
	port          int
	token         string
	custodySecret string
	modelKey      string // empty unless it reaches the model server through the daemon
	flagship      string // the program, if it is the flagship
	secretFile    string // empty if the token went in the environment
	logPath       string
	started       time.Time
	versions      versions
	modelCalls    client.ModelCalls // guarded by Supervisor.mu

	exited     <-chan struct{}
	exitReason func() string
	alive      func() bool // knows of a death a moment before exited does
	ownsPort   func(context.Context) bool
	healthy    func(context.Context) bool
	end        func() error // ends its whole process tree, and clears up after it
}

type versions struct {
	API   string `json:"apiVersion"`
	Agent string `json:"agentVersion"`
}

// failed is called after end, when the log is complete.
func (p *process) failed(cause error) error {
	tail := logfile.Tail(p.logPath, logTailSize+int64(len(p.token)))
	tail = secret.Hide(tail, p.token, p.custodySecret, p.modelKey)
	tail = strings.ToValidUTF8(tail[max(0, len(tail)-logTailSize):], "")
	return fault.Errorf("%w", cause).WithLog(p.logPath, strings.TrimSpace(plain.Text(tail)))
}

var (
	errExitedEarly = errors.New("it exited before it was ready")
	errPortTaken   = errors.New("it could not listen")
	errOutOfDate   = errors.New("it does not speak the contract that gaiad expects")
)

// launch starts an agent and waits until it has proved who it is.
func (s *Supervisor) launch(ctx context.Context, spec spec, mode string) (*process, error) {
	if inhibited := os.Getenv("GAIA_TEST_INHIBIT_SIDECAR"); inhibited == "*" || inhibited == spec.id {
		return nil, fault.Errorf("GAIA_TEST_INHIBIT_SIDECAR forbids it").Fix("unset that, then run `gaiad restart`")
	}
	for attempt := 1; ; attempt++ {
		p, err := s.spawn(spec, mode)
		if err != nil {
			return nil, err
		}
		err = p.handshake(ctx, spec)
		if err == nil {
			return p, nil
		}
		err = errors.Join(err, p.end())
		mayBeThePort := errors.Is(err, errExitedEarly) || errors.Is(err, errPortTaken)
		if !mayBeThePort || attempt == launchAttempts {
			return nil, p.failed(err)
		}
	}
}

func (s *Supervisor) spawn(spec spec, mode string) (_ *process, err error) {
	flagship, err := s.catalog.flagshipOf(spec)
	if err != nil {
		return nil, err
	}
	program, err := s.catalog.programOf(spec, mode, flagship)
	if err != nil {
		return nil, err
	}
	p := &process{token: secret.New(), custodySecret: secret.New(), flagship: flagship, started: time.Now()}
	if program.modelProxy || spec.id == builtIn {
		p.modelKey = secret.New()
	}
	p.port, err = loopback.FreePort()
	if err != nil {
		return nil, err
	}
	log, logPath, err := openLog(s.catalog.logDirOf(spec), p.port)
	if err != nil {
		return nil, fault.Errorf("cannot open its log: %w", err).Fix("free some disk space or fix the folder's permissions")
	}
	cleanUp := func() {
		s.credentials.revoke(spec.id)
		removeSecretFile(p.secretFile)
		_ = log.Close()
	}
	defer func() {
		if err != nil {
			cleanUp()
		}
	}()
	if program.tokenInFile {
		p.secretFile, err = writeSecretFile(spec.id, p.token)
		if err != nil {
			return nil, err
		}
	} else {
		s.Events.Warn("agent.bare_token", spec.id, "%s gets its token in its environment, as it is too old to read a file; upgrade it", spec.id)
	}
	s.credentials.issue(spec.id, p) // it may call the daemon before Start returns

	args := program.argsFor(p.port)
	members, err := proctree.Start(proctree.Command{Args: args, Env: s.environment(spec, p), Dir: program.dir, Output: log})
	if err != nil {
		return nil, err
	}
	p.leader, p.logPath, p.exited, p.exitReason = members.Leader, logPath, members.Exited(), members.ExitReason
	s.credentials.issue(spec.id, p)
	s.pidFile.add(pidEntry{
		AgentID: spec.id, PID: members.Leader.PID, Port: p.port, Mode: mode, Args: args, StartedAt: clock.Seconds(p.started),
		Ours: &pidProof{Format: pidFileFormat, StartID: members.Leader.StartID, Mark: members.Mark, SecretFile: p.secretFile},
	})
	p.alive = p.leader.Alive
	p.ownsPort = func(ctx context.Context) bool { return members.OwnsPort(ctx, p.port) }
	p.healthy = func(ctx context.Context) bool { return answersAs(ctx, p.port, spec.ServiceID, healthTryLimit) == nil }
	p.end = func() error {
		defer cleanUp()
		if err := members.End(); err != nil {
			return err // the pid file keeps it for the next daemon
		}
		s.pidFile.remove(members.Mark)
		return nil
	}
	return p, nil
}

// answersAs checks that what listens on port is healthy, and is the service that we mean.
func answersAs(ctx context.Context, port int, service string, limit time.Duration) error {
	var health struct {
		Status  string `json:"status"`
		Service string `json:"service"`
	}
	if err := loopback.GetJSON(ctx, limit, loopback.URL(port)+"/health", "", &health); err != nil {
		return err
	}
	if health.Status != "ok" || health.Service != service {
		return fmt.Errorf(`it has the status %q and the service %q, not "ok" and %q`, health.Status, health.Service, service)
	}
	return nil
}

func (p *process) handshake(ctx context.Context, spec spec) error {
	if err := p.awaitHealth(ctx, spec); err != nil {
		return err
	}
	if !p.ownsPort(ctx) { // before the token is sent there
		return fmt.Errorf("%w (another program has its port %d)", errPortTaken, p.port)
	}
	err := loopback.GetJSON(ctx, versionLimit, loopback.URL(p.port)+"/version", p.token, &p.versions)
	if !p.alive() {
		return fmt.Errorf("%w (%s)", errExitedEarly, p.exitReason()) // and whatever answered is an unrelated process
	}
	if err != nil {
		return fmt.Errorf("%w: GET /version: %w", cmp.Or(ctx.Err(), errOutOfDate), err)
	}
	if major, _, _ := strings.Cut(p.versions.API, "."); major != spec.APIMajor {
		return fmt.Errorf("%w: its apiVersion is %q, not %s.x, so upgrade the agent or gaiad", errOutOfDate, p.versions.API, spec.APIMajor)
	}
	return nil
}

func (p *process) awaitHealth(ctx context.Context, spec spec) error {
	limit := clock.Duration(spec.HealthTimeout)
	for waited := range clock.Poll(ctx, 250*time.Millisecond) {
		if !p.alive() {
			return fmt.Errorf("%w (%s)", errExitedEarly, p.exitReason())
		}
		err := answersAs(ctx, p.port, spec.ServiceID, healthTryLimit)
		if err == nil {
			return nil
		}
		if waited > limit {
			return fmt.Errorf("it was not healthy within %s (GET /health: %w)", limit, err)
		}
	}
	return ctx.Err()
}
