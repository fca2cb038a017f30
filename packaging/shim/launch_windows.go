package shim

import (
	"errors"
	"os"
	"os/exec"
	"slices"

	"gaiad/internal/fault"
	"gaiad/internal/proc"
)

// Launch stands in for exec, which Windows lacks. It runs the daemon and returns its exit code.
//
// GAIA accepts only a daemon that is the process it spawned, or that one's direct child. A virtual
// environment's python.exe is a launcher with the interpreter below it, and we are below that, so
// the daemon is started as a child of the outermost of them.
func Launch(program string) (code int, err error) {
	spawned, err := proc.Self()
	if err != nil {
		return 0, err
	}
	for {
		parent, err := proc.Find(spawned.Parent)
		if err != nil || parent.Started.After(spawned.Started) || !runsDaemonModule(parent.Process) {
			break
		}
		spawned = parent
	}
	cmd := exec.Command(program, "serve", "-m", proc.DaemonModule) //nolint:noctx // `gaiad stop` ends it
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := spawned.Adopt(cmd); err != nil {
		return 0, fault.Errorf("cannot run %s as a child of pid %d: %w", program, spawned.PID, err).Fix("run `gaiad start` first")
	}
	err = cmd.Wait()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode(), nil
	}
	return 0, err
}

func runsDaemonModule(process proc.Process) bool {
	args, _ := process.Args()
	return len(args) > 2 && slices.Equal(args[len(args)-2:], []string{"-m", proc.DaemonModule})
}
