// Command gaiad is the daemon of AMD GAIA, and the command line that controls it.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/localzone"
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

// childExit is the exit code of a program that has spoken for itself.
type childExit int

func (c childExit) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

// usageError is for flags and arguments that parse but make no sense.
func usageError(format string, args ...any) error {
	return exitError{exitUsage, fmt.Errorf(format, args...)}
}

func main() {
	proctree.KeepIfAsked()
	localzone.Apply()
	ctx, release := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := newApp(os.Stdin, os.Stdout, os.Stderr).run(ctx, os.Args)
	release()
	os.Exit(code)
}

// needsHome is false for the commands that only describe the program, and for the hidden ones that are told where to work.
func needsHome(cmd *cobra.Command) bool {
	words := strings.Fields(cmd.CommandPath())
	return len(words) > 1 && (!cmd.Hidden || len(words) == 2) && !slices.Contains([]string{"version", "help", "completion"}, words[1])
}

// run executes a command line, and returns its exit code.
func (a *app) run(ctx context.Context, args []string) int {
	root := a.newRoot()
	if isNamedGAIA(args[0]) {
		root = a.gaiaRoot(root)
	}
	root.SetArgs(args[1:])
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	understood := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		understood = err == nil
		if understood && needsHome(cmd) {
			return a.pathsErr
		}
		return err
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if code, passed := errors.AsType[childExit](err); passed {
		return int(code)
	}
	exit, explicit := errors.AsType[exitError](err)
	switch {
	case explicit:
	case !understood:
		exit = exitError{exitUsage, err}
	case ctx.Err() != nil:
		exit = exitError{code: exitInterrupted}
	case errors.Is(err, client.ErrNotRunning):
		exit = exitError{exitFailure, fault.Errorf("%w", err).Fix("start it with `gaiad start`")}
	default:
		exit = exitError{exitFailure, err}
	}
	if exit.cause != nil {
		fmt.Fprintln(a.stderr, "gaiad:", plain.Text(exit.cause.Error()))
	}
	if exit.code == exitFailure && usesNetwork(cmd) {
		a.noteOtherNetwork(ctx)
	}
	if exit.code == exitUsage && (exit.cause != nil || !cmd.Hidden) {
		fmt.Fprintf(a.stderr, "Run `%s --help` for usage.\n", cmd.CommandPath())
	}
	return exit.code
}
