// Package service installs gaiad as a login service of one user and one home: a systemd user unit,
// a launchd agent, or on Windows a Run entry for a small parent that restarts a crash.
package service

import (
	"context"
	"errors"
	"maps"
	"os"
	"time"

	"gaiad/internal/clock"
	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/proc"
	"gaiad/internal/safefile"
	"gaiad/internal/statefile"
)

// The restart policy of systemd and of the parent on Windows. launchd never gives up.
const (
	restartDelay = time.Second
	startBurst   = 10 // starts within burstWindow, after which a daemon that keeps failing is left stopped
	burstWindow  = time.Minute
)

// stopLimit is how long a daemon gets to end its agents and Lemonade before the manager kills it.
const stopLimit = time.Minute

var errLingerNeedsSystemd = fault.Errorf("only systemd can run a login service while you are logged out").Fix("leave out --linger")

// A manager is one system's way to run one service.
type manager interface {
	kind() string
	location() string   // where the definition is kept
	definition() string // what install puts there
	present() bool      // whether a definition is there, which needs no word with the manager
	install(ctx context.Context) error
	uninstall(ctx context.Context) error
	inspect(ctx context.Context) (job, error)
	start(ctx context.Context) error
	stop(ctx context.Context) error // also cancels a restart that is due
}

// job is a manager's view of the service.
type job struct {
	state   State
	daemon  proc.Process // when Running
	atLogin bool
}

// runningAs is the job of a manager that believes its daemon to have pid.
func runningAs(pid int, atLogin bool) job {
	entry, err := proc.Find(pid)
	if err != nil {
		return job{state: Restarting, atLogin: atLogin} // the manager has yet to notice
	}
	return job{state: Running, daemon: entry.Process, atLogin: atLogin}
}

// Service is the login service of one home, installed or only planned.
type Service struct {
	record  record
	manager manager
}

func newService(r record) *Service { return &Service{r, newManager(r)} }

// Plan describes the service that would run this program for the home, with this process's settings.
// It changes nothing and needs no service manager.
func Plan(paths home.Paths) (*Service, error) {
	program, err := ownProgram()
	if err != nil {
		return nil, err
	}
	r := record{Format: recordFormat, Name: nameFor(paths), Host: paths.Host, Program: program}
	r.Environment, r.Withheld = capture(os.Environ(), paths)
	if err := r.checkText(); err != nil {
		return nil, err
	}
	return newService(r), nil
}

// Find returns the home's installed service, or nil if it has none. It reads one file and asks nobody.
func Find(paths home.Paths) (*Service, error) {
	r, err := readRecord(paths.Host)
	if errors.Is(err, errNoRecord) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return newService(r), nil
}

// Program is the gaiad that the service runs.
func (s *Service) Program() string { return s.record.Program }

// Withheld names the variables that the service does not get, because they hold secrets.
func (s *Service) Withheld() []string { return s.record.Withheld }

// Definition is the unit, property list or registry entry that Install writes.
func (s *Service) Definition() string { return s.manager.definition() }

// Location is where the definition is kept.
func (s *Service) Location() string { return s.manager.location() }

// Check refuses a program that will not be there at the next login.
func (s *Service) Check() error {
	if isTemporary(s.record.Program) {
		return fault.Errorf("%s was built by `go run`, which deletes it later", s.record.Program).
			Fix("run `go install ./cmd/gaiad`, then `gaiad service install`")
	}
	return nil
}

// Install writes or replaces the definition, and starts nothing. It reports whether the program
// or the settings differ from those installed before, so that a running daemon is out of date.
func (s *Service) Install(ctx context.Context) (changed bool, err error) {
	if err := s.Check(); err != nil {
		return false, err
	}
	if _, err := s.manager.inspect(ctx); err != nil {
		return false, err
	}
	if err := s.record.paths().MakeHost(); err != nil {
		return false, err
	}
	before, err := readRecord(s.record.Host)
	if errors.Is(err, statefile.ErrNewer) {
		return false, err
	}
	if err := s.manager.install(ctx); err != nil {
		return false, err
	}
	changed = before.Program != s.record.Program || !maps.Equal(before.Environment, s.record.Environment)
	return changed, recordFile.Save(s.record.paths(), s.record)
}

// Uninstall removes the home's service, even if its record is damaged or gone, and returns what it
// removed or with dryRun would remove. The caller stops the daemon first.
func Uninstall(ctx context.Context, paths home.Paths, dryRun bool) (removed []string, err error) {
	s := traceOf(paths)
	if s.manager.present() {
		if !dryRun {
			if err := s.manager.uninstall(ctx); err != nil {
				return nil, err
			}
		}
		removed = append(removed, s.Location())
	}
	for _, name := range []string{recordName, parentName, oldParentName, parentLockName, parentNoteName} {
		path := paths.InHost(name)
		if _, err := os.Lstat(path); err != nil {
			continue
		}
		if !dryRun {
			if err := safefile.Remove(path); err != nil {
				return removed, err
			}
		}
		removed = append(removed, path)
	}
	return removed, nil
}

// traceOf is the installed service or, without a record, as much of one as the home implies.
func traceOf(paths home.Paths) *Service {
	if s, _ := Find(paths); s != nil {
		return s
	}
	return newService(record{Name: nameFor(paths), Host: paths.Host})
}

// Launch is the instance.Launcher that has the service manager start the daemon.
func (s *Service) Launch(ctx context.Context) (<-chan error, error) {
	if _, err := os.Stat(s.record.Program); err != nil {
		return nil, fault.Errorf("its program %s has gone", s.record.Program).Fix("run `gaiad service install` again")
	}
	if !s.manager.present() {
		return nil, fault.Errorf("%s has gone", s.Location()).Fix("run `gaiad service install` again")
	}
	// A manager takes a start as done while it still counts on the last daemon.
	now, err := await(ctx, s.manager, func(now job) bool { return now.state != Restarting })
	if err == nil && now.state != Running {
		err = s.manager.start(ctx)
		if err == nil {
			now, err = s.manager.inspect(ctx)
		}
	}
	if err != nil {
		return nil, err
	}
	exited := make(chan error, 1)
	go func() { exited <- now.daemon.Wait(ctx) }()
	return exited, nil
}

// Halt keeps the manager from bringing back a daemon that crashed or had to be killed.
// The service still starts at the next login.
func (s *Service) Halt(ctx context.Context) error {
	now, err := s.manager.inspect(ctx)
	if err != nil || now.state == Stopped {
		return err
	}
	return s.manager.stop(ctx)
}

// settleLimit allows for a virus scanner's look at a program that it has not seen before.
const settleLimit = 20 * time.Second

// await gives the job time to reach a state, and returns the one it is in.
func await(ctx context.Context, m manager, reached func(job) bool) (now job, err error) {
	for waited := range clock.Poll(ctx, 25*time.Millisecond) {
		now, err = m.inspect(ctx)
		if err != nil || reached(now) || waited > settleLimit {
			return now, err
		}
	}
	return now, ctx.Err()
}
