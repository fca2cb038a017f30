package main

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gaiad/internal/home"
	"gaiad/packaging/service"
	"gaiad/packaging/shim"
	"gaiad/packaging/uninstall"
)

func uninstallCommand() *cobra.Command {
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
		paths, err := home.Resolve()
		if err != nil {
			return err
		}
		if *dryRun {
			doomed, err := removeGaiad(ctx, paths, *purge, true)
			sayRemoved("Would remove", doomed, err)
			return err
		}
		if *purge && !*yes {
			if err := askToPurge(ctx, paths); err != nil {
				return err
			}
		}
		return uninstallGaiad(ctx, paths, *purge)
	}
	return cmd
}

func askToPurge(ctx context.Context, paths home.Paths) error {
	state, err := uninstall.State(paths)
	if len(state) == 0 {
		return err
	}
	note("This deletes gaiad's settings, your own agents' definitions and the data that agents keep with gaiad:\n  %s",
		strings.Join(state, "\n  "))
	if confirm(ctx, "Delete them for good?") {
		return nil
	}
	if !personPresent() {
		note("")
	}
	return errors.New("nothing was removed; answer y, or pass --yes")
}

func uninstallGaiad(ctx context.Context, paths home.Paths, purge bool) error {
	status := service.Inspect(ctx, paths)
	if uninstall.GaiadRuns(paths) || status.State == service.Restarting {
		if err := stop(ctx); err != nil {
			return err
		}
	}
	removed, err := removeGaiad(ctx, paths, purge, false)
	sayRemoved("Removed", removed, err)
	noteLinger(status)
	if program, unknown := os.Executable(); err == nil && unknown == nil {
		note("The program itself stays. Remove its package, or delete %s.", program)
	}
	return err
}

// removeGaiad returns what it removed, or in a dry run would.
func removeGaiad(ctx context.Context, paths home.Paths, purge, dryRun bool) ([]string, error) {
	removed, serviceErr := service.Uninstall(ctx, paths, dryRun)
	shims, shimErr := shim.RemoveAll(paths, dryRun)
	removed = append(removed, shims...)
	// After a failure the state stays, since it records what is still installed.
	if err := errors.Join(serviceErr, shimErr); err != nil || !purge {
		return removed, err
	}
	take := uninstall.Purge
	if dryRun {
		take = uninstall.State
	}
	state, err := take(paths)
	return append(removed, slices.DeleteFunc(state, func(path string) bool { return slices.Contains(removed, path) })...), err
}

func sayRemoved(verb string, paths []string, err error) {
	for _, path := range paths {
		say("%s %s", verb, path)
	}
	if len(paths) == 0 && err == nil {
		say("Nothing to remove")
	}
}
