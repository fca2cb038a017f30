package lemonade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"gaiad/internal/clock"
	"gaiad/internal/hardware"
	"gaiad/internal/logfile"
	"gaiad/internal/proc"
	"gaiad/internal/safefile"
	"gaiad/internal/secret"
)

const portAttempts = 3

var (
	errExited   = errors.New("it exited")
	errPortLost = errors.New("another program took its port")
)

// start runs the wanted version, or failing that another, and waits for its health.
// If ctx ends, the process is left as it is, recorded, for whoever called the start off.
func (s *Server) start(ctx context.Context, namedPort int, limit time.Duration) (*lemond, error) {
	want := s.wanted()
	versions := s.startOrder(want)
	if len(versions) == 0 {
		if s.noneInstalled() {
			return nil, errNotInstalled()
		}
		return nil, unavailable("cannot list %s", s.inRoot("dist")).Fix("check the folder's permissions, and try again")
	}
	if err := s.configure(); err != nil {
		return nil, err
	}
	var failure error
	for _, version := range versions {
		if version != want.version {
			if err := s.gaiaInit(); err != nil {
				return nil, cmp.Or(failure, err)
			}
		}
		started, err := s.startVersion(ctx, version, namedPort, limit)
		if err == nil && failure != nil {
			s.update(func() { s.upgrade.unusable = want.version })
			s.events.Warn("lemonade.fallback", "", "%s serves instead: %v", version, failure)
		}
		if err == nil || ctx.Err() != nil {
			return started, err
		}
		failure = cmp.Or(failure, err)
	}
	return nil, failure
}

// startVersion never swaps a port that the user named.
func (s *Server) startVersion(ctx context.Context, version string, namedPort int, limit time.Duration) (*lemond, error) {
	for try := 1; ; try++ {
		port, err := s.choosePort(namedPort, try == 1)
		if err != nil {
			return nil, err
		}
		started, err := s.startOn(ctx, version, port, limit)
		if !errors.Is(err, errPortLost) || namedPort != 0 || try == portAttempts {
			return started, err
		}
		s.events.Warn("lemonade.port", "", "another program took port %d first; trying a new one", port)
	}
}

func (s *Server) startOn(ctx context.Context, version string, port int, limit time.Duration) (*lemond, error) {
	logged := safefile.Size(s.LogPath())
	held, err := s.spawn(version, port)
	if err != nil {
		return nil, unavailable("cannot run Lemonade %s: %w", version, err).Fix("run `gaiad lemonade install --force`")
	}
	err = s.writeRecord(held.record)
	if err == nil {
		err = s.awaitHealth(ctx, &held.lemond, limit)
	}
	if err == nil {
		return &held.lemond, nil
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if err := s.terminate(&held.lemond, "it failed to start"); err != nil {
		return nil, err
	}
	output := s.outputSince(logged, held.APIKey)
	if errors.Is(err, errExited) {
		<-held.exitKnown
		err = fmt.Errorf("it exited (%s)", held.exit)
		if strings.Contains(output, "already in use") || !PortFree(port) {
			err = errPortLost
		}
	}
	if output != "" {
		err = fmt.Errorf("%w, and its last output was %q", err, output)
	}
	return nil, unavailable("Lemonade %s did not start: %w", version, err).Fix("read %s", s.LogPath())
}

// spawn leaves the process under our supervision, in a session of its own so that it outlives a crash of ours.
func (s *Server) spawn(version string, port int) (*supervised, error) {
	log, err := logfile.Append(s.LogPath())
	if err != nil {
		return nil, err
	}
	defer log.Close()
	key, folder := secret.New(), ReleaseFolder(s.paths, version)
	//nolint:noctx // no context may end it
	cmd := exec.Command(ReleaseProgram(folder, "lemond"), s.inRoot("cache"), s.inRoot("config"), "--port", strconv.Itoa(port))
	cmd.Dir, cmd.Stdout, cmd.Stderr = folder, log, log
	cmd.Env, err = s.environment(key)
	if err != nil {
		return nil, err
	}
	hardware.RaiseLockLimit()
	if err := proc.StartDetached(cmd); err != nil {
		return nil, err
	}
	process := proc.Identify(cmd.Process.Pid) // if it has exited already, the wait for its health says so
	r := record{State: State{PID: cmd.Process.Pid, Port: port, APIKey: key}, Version: version, StartedAt: clock.Seconds(time.Now())}
	return s.supervise(lemond{record: r.claimed(), process: process, proven: true}, cmd), nil
}

// awaitHealth waits until the process itself answers, rather than an unrelated process on its port.
func (s *Server) awaitHealth(ctx context.Context, found *lemond, limit time.Duration) error {
	const portVerdict = 2 * time.Second // by when a server whose port is taken has exited
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for range clock.Poll(ctx, 100*time.Millisecond) {
		if !found.process.Alive() {
			return errExited
		}
		if found.answers(ctx) && (found.requiresKey(ctx) || !found.process.EndsWithin(portVerdict)) {
			return nil
		}
	}
	return fmt.Errorf("it was not healthy after %s", limit)
}

func (l *lemond) startDeadline() time.Time { return clock.Time(l.StartedAt).Add(startTimeout) }

// stillStarting tells a server that has yet to open its port from one that has hung with its port closed.
func (s *Server) stillStarting(found *lemond) bool {
	if _, err := os.Stat(EnvFile(s.paths)); err == nil {
		return false
	}
	return found.ownedByUs() || time.Now().Before(found.startDeadline())
}

// outputSince returns the last lines that the log gained after offset.
func (s *Server) outputSince(offset int64, key string) string {
	gained := safefile.Size(s.LogPath()) - offset
	if gained <= 0 {
		return ""
	}
	output := secret.Hide(logfile.Tail(s.LogPath(), min(gained, 1000)), key)
	lines := strings.FieldsFunc(output, func(r rune) bool { return r == '\n' || r == '\r' })
	return strings.Join(lines[max(0, len(lines)-3):], " | ")
}
