package apps

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"

	"gaiad/internal/fault"
	"gaiad/internal/loopback"
)

// Locate finds the app's program on the PATH.
func (a App) Locate() (path string, err error) {
	path, err = exec.LookPath(a.Program)
	if errors.Is(err, exec.ErrNotFound) && a.Install != "" {
		return "", fault.Errorf("%s is not installed, or not on the PATH", a.Program).Fix("install it with `%s`", a.Install)
	}
	if cause, failed := errors.AsType[*exec.Error](err); failed {
		return "", fault.Errorf("cannot run %s: %w", a.Program, cause.Err).Fix("check its name, or give its path")
	}
	return path, err
}

// Run gives a program the terminal and this process's signals until it ends, and returns its exit code as a shell would.
func (s Settings) Run(program string, args []string, stdin io.Reader, stdout, stderr io.Writer) (code int, err error) {
	cmd, err := command(program, slices.Concat(s.args, args))
	if err != nil {
		return 0, err
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.Env = stdin, stdout, stderr, os.Environ()
	for _, v := range slices.Concat(s.env, avoidProxy()) {
		cmd.Env = append(cmd.Env, v.name+"="+v.value)
	}
	signals := make(chan os.Signal, 8)
	for _, kind := range []os.Signal{os.Interrupt, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP} {
		if !signal.Ignored(kind) { // as under nohup, which must hold for the program too
			signal.Notify(signals, kind)
		}
	}
	defer signal.Stop(signals)
	if err := cmd.Start(); err != nil {
		return 0, fmt.Errorf("cannot run %s: %w", program, err)
	}
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	for {
		select {
		case received := <-signals:
			passOn(received, cmd.Process)
		case err := <-ended:
			return exitCode(err)
		}
	}
}

func exitCode(err error) (int, error) {
	exit, exited := errors.AsType[*exec.ExitError](err)
	if !exited {
		return 0, err
	}
	if status := exit.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return exit.ExitCode(), nil
}

// avoidProxy keeps the key and the prompts from a proxy, which many HTTP clients would use even for this machine.
func avoidProxy() (env []variable) {
	for _, name := range []string{"no_proxy", "NO_PROXY"} {
		hosts := cmp.Or(os.Getenv(name), os.Getenv("no_proxy"), os.Getenv("NO_PROXY"), "localhost")
		if hosts != "*" {
			hosts += "," + loopback.Host
		}
		env = append(env, variable{name, hosts})
	}
	return env
}
