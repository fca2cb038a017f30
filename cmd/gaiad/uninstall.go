package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"gaiad/cmd/gaiad/internal/lifecycle"
	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/packaging/uninstall"
)

func (a *app) uninstallCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Stop gaiad, and remove its login service and Python shim",
		Long: "Stop gaiad, and remove its login service and Python shim. With --purge, after asking, also delete\n" +
			"gaiad's own state. GAIA's files, its agents, Lemonade and the models always stay.",
		Args: cobra.NoArgs,
	}
	purge := cmd.Flags().Bool("purge", false, "also delete gaiad's own settings and data")
	dryRun := cmd.Flags().Bool("dry-run", false, "list what would be removed and change nothing")
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask before a purge")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		if *dryRun {
			planned, err := a.lifecycle().Uninstall(ctx, *purge, true)
			a.sayRemoved("Would remove", planned.Paths, err)
			return err
		}
		if *purge && !*yes {
			if err := a.askToPurge(ctx, a.paths); err != nil {
				return err
			}
		}
		if err := a.sayUninstalled(a.lifecycle().Uninstall(ctx, *purge, false)); err != nil {
			return err
		}
		a.note("The program itself stays. Remove its package, or delete %s.", a.program)
		return nil
	}
	return cmd
}

func (a *app) askToPurge(ctx context.Context, paths home.Paths) error {
	state, err := uninstall.State(paths)
	if len(state) == 0 {
		return err
	}
	a.note("This deletes gaiad's settings, your own agents' definitions and the data that agents keep with gaiad:\n  %s",
		strings.Join(state, "\n  "))
	if a.confirm(ctx, "Delete them for good?") {
		return nil
	}
	if !a.isInteractive() {
		a.note("")
	}
	return fault.Errorf("nothing was removed").Fix("answer y, or pass --yes")
}

func (a *app) sayUninstalled(removed lifecycle.Removed, err error) error {
	if removed.Stopped != nil {
		_ = a.sayStopped(*removed.Stopped, nil)
	}
	a.sayRemoved("Removed", removed.Paths, err)
	if removed.Lingers {
		a.note("Lingering stays on, since other services may need it. `loginctl disable-linger` turns it off.")
	}
	return err
}

func (a *app) sayRemoved(verb string, paths []string, err error) {
	for _, path := range paths {
		a.say("%s %s", verb, path)
	}
	if len(paths) == 0 && err == nil {
		a.say("Nothing to remove")
	}
}
