// Command gaiad is the daemon of AMD GAIA, and the command line that controls it.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"gaiad/client"
	"gaiad/internal/plain"
	"gaiad/internal/proctree"
)

// The exit codes beyond 0. A command's help says when it uses exitOther.
const (
	exitFailure     = 1
	exitUsage       = 2
	exitOther       = 3
	exitInterrupted = 130
)

// exitError gives a failure its own exit code. With no cause, nothing is printed.
type exitError struct {
	code  int
	cause error
}

func (e exitError) Error() string {
	if e.cause == nil {
		return fmt.Sprintf("exit status %d", e.code)
	}
	return e.cause.Error()
}

// usageError is for flags and arguments that parse but make no sense.
func usageError(format string, args ...any) error {
	return exitError{exitUsage, fmt.Errorf(format, args...)}
}

func main() {
	proctree.KeepIfAsked()
	os.Exit(run())
}

func run() int {
	ctx, release := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer release()

	root := rootFor(os.Args[0])
	understood := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		understood = err == nil
		return err
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	exit, explicit := errors.AsType[exitError](err)
	switch {
	case explicit:
	case !understood:
		exit = exitError{exitUsage, err}
	case ctx.Err() != nil:
		exit = exitError{code: exitInterrupted}
	case errors.Is(err, client.ErrNotRunning):
		exit = exitError{exitFailure, fmt.Errorf("%w; start it with `gaiad start`", err)}
	default:
		exit = exitError{exitFailure, err}
	}
	if exit.cause != nil {
		fmt.Fprintln(os.Stderr, "gaiad:", plain.Text(exit.cause.Error()))
	}
	if exit.code == exitUsage {
		fmt.Fprintf(os.Stderr, "Run `%s --help` for usage.\n", cmd.CommandPath())
	}
	return exit.code
}
