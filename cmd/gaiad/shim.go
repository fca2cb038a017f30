package main

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/cobra"

	"gaiad/client"
	"gaiad/packaging/shim"
)

func (a *app) shimCommand() *cobra.Command {
	return parent("shim", "Make GAIA's Python code start gaiad in place of its own daemon",
		a.shimVerb("install", "Add the shim to GAIA's Python environment", a.installShim),
		a.shimVerb("uninstall", "Remove the shim from one environment, or from all", a.uninstallShim),
		a.shimStatusCommand(), a.shimLaunchCommand())
}

func (a *app) shimVerb(use, short string, run func(ctx context.Context, python string) error) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs}
	python := cmd.Flags().String("python", "", "the `PATH` of a Python interpreter or a virtual environment")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("python") && *python == "" {
			return usageError("--python needs a path") // an unset shell variable must not mean every environment
		}
		return run(cmd.Context(), *python)
	}
	return cmd
}

func (a *app) installShim(ctx context.Context, python string) error {
	status, err := shim.Install(ctx, a.paths, python, a.program)
	if err != nil {
		return err
	}
	a.say("%s now starts %s\nwrote %s", status.Python, status.Program, status.File)
	if _, err := client.Attach(ctx); err == nil {
		a.note("A daemon is running. If it is GAIA's own, `gaiad restart` replaces it.")
	}
	return nil
}

func (a *app) uninstallShim(ctx context.Context, python string) error {
	files, err := a.lifecycle().UninstallShim(ctx, python)
	for _, file := range files {
		a.say("removed %s", file)
	}
	if err == nil && len(files) == 0 {
		a.say("no shim is installed")
	}
	if _, notRunning := client.Attach(ctx); len(files) > 0 && notRunning == nil {
		a.note("The daemon still runs. After `gaiad stop`, GAIA starts its own.")
	}
	return err
}

func (a *app) shimStatusCommand() *cobra.Command {
	var asJSON *bool
	cmd := a.shimVerb("status", "Show which Python environments start gaiad", func(ctx context.Context, python string) error {
		statuses, err := a.lifecycle().Shims(ctx, python)
		if err != nil {
			return err
		}
		if *asJSON {
			err = a.printJSON(map[string][]shim.Status{"shims": statuses})
		} else {
			a.printShims(statuses)
		}
		inactive := slices.ContainsFunc(statuses, func(s shim.Status) bool { return s.State != shim.Active })
		return cmp.Or(err, exitUnless(len(statuses) > 0 && !inactive, exitOther))
	})
	cmd.Long = "Show which Python environments start gaiad. Exit 3 unless there is one and all of them do."
	asJSON = jsonFlag(cmd)
	return cmd
}

func (a *app) printShims(statuses []shim.Status) {
	if len(statuses) == 0 {
		a.say("no shim is installed")
	}
	for _, status := range statuses {
		switch status.State {
		case shim.Active:
			a.say("%s starts %s, through %s", status.Python, status.Program, status.File)
			continue
		case shim.NotInstalled:
			a.say("%s starts GAIA's own daemon: it has no shim", status.Python)
		case shim.ProgramGone:
			a.say("%s starts GAIA's own daemon: %s has gone", status.Python, status.Program)
		case shim.Unreadable:
			a.say("%s starts GAIA's own daemon: %s is not a shim that you installed", status.Python, status.File)
		}
		a.note("To change that, run `gaiad shim install --python \"%s\"`.", status.Python)
	}
}

// shimLaunchCommand is what the shim runs on Windows. Installed shims depend on its name.
func (a *app) shimLaunchCommand() *cobra.Command {
	return &cobra.Command{
		Use: "launch", Short: "Run the daemon as a child of the Python that GAIA spawned", Hidden: true, Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			code, err := shim.Launch(a.program)
			if code != 0 {
				return exitError{code: code}
			}
			return err
		},
	}
}
