package service

import (
	"context"
	"os"

	"gaiad/instance"
	"gaiad/internal/fault"
	"gaiad/internal/home"
)

// State is what the service manager says of the service.
type State string

// The states.
const (
	NotInstalled State = "not-installed"
	Running      State = "running"
	Restarting   State = "restarting" // between one daemon and the next
	Stopped      State = "stopped"
	Failed       State = "failed"  // the daemon kept failing, and the manager gave up
	Unknown      State = "unknown" // the manager cannot be asked
)

// Status describes a home's login service.
type Status struct {
	Installed   bool              `json:"installed"`
	State       State             `json:"state"`
	Manager     string            `json:"manager"` // systemd, launchd or windows-run
	Name        string            `json:"name"`
	Definition  string            `json:"definition"` // where it is kept
	Program     string            `json:"program,omitempty"`
	PID         int               `json:"pid,omitempty"`        // of the daemon that the service runs
	DaemonPID   int               `json:"daemon_pid,omitempty"` // of the home's daemon, whoever started it
	AtLogin     bool              `json:"at_login"`
	Linger      bool              `json:"linger"` // it also runs while the user is logged out
	Environment map[string]string `json:"environment,omitempty"`
	Withheld    []string          `json:"withheld,omitempty"`
	Problems    []string          `json:"problems,omitempty"` // each with its remedy
	Errors      []error           `json:"-"`                  // the same, as errors
}

// Inspect reports on the home's service, and changes nothing. With none installed it asks no manager.
func Inspect(ctx context.Context, paths home.Paths) Status {
	s := traceOf(paths)
	status := Status{
		State: NotInstalled, Manager: s.manager.kind(), Name: s.record.Name, Definition: s.Location(),
		Program: s.record.Program, Environment: s.record.Environment, Withheld: s.record.Withheld,
	}
	problem := func(err error) {
		status.Problems, status.Errors = append(status.Problems, err.Error()), append(status.Errors, err)
	}
	if daemon, err := instance.Peek(ctx, paths); err == nil {
		status.DaemonPID = daemon.PID
	}
	installed, err := Find(paths)
	switch present := s.manager.present(); {
	case !present && installed == nil:
		return status
	case !present:
		problem(fault.Errorf("%s has gone", s.Location()).Fix(reinstall))
		return status
	case err != nil:
		problem(err)
	case installed == nil:
		problem(fault.Errorf("%s has gone", s.record.path()).Fix(reinstall + ", or `gaiad service uninstall`"))
	default:
		if _, err := os.Stat(s.record.Program); err != nil {
			problem(fault.Errorf("its program %s has gone", s.record.Program).Fix(reinstall))
		}
	}

	status.Installed, status.State = true, Unknown
	now, err := s.manager.inspect(ctx)
	if err != nil {
		problem(err)
		return status
	}
	status.State, status.PID, status.AtLogin, status.Linger = now.state, now.daemon.PID, now.atLogin, lingers(ctx)
	if !now.atLogin {
		problem(fault.Errorf("it has been turned off, and will not start at login").Fix(reinstall))
	}
	if status.DaemonPID != 0 && status.DaemonPID != status.PID {
		problem(fault.Errorf("the daemon (pid %d) runs outside the service, so a crash would not bring it back", status.DaemonPID).
			Fix("run `gaiad restart`"))
	} else if now.state == Failed {
		problem(fault.Errorf("the daemon kept failing").Fix("read `gaiad logs`, then run `gaiad start`"))
	}
	return status
}
