package main

import (
	"context"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"gaiad/internal/home"
	"gaiad/packaging/shim"
)

func (a *app) shimCommand() *cobra.Command {
	return parent("shim", "Make GAIA's Python code start gaiad in place of its own daemon",
		a.shimVerb("install", "Add the shim to GAIA's Python environment", a.installShim),
		a.shimVerb("uninstall", "Remove the shim from one environment, or from all", a.uninstallShim),
		a.shimStatusCommand(), shimLaunchCommand())
}

func (a *app) shimVerb(use, short string, run func(ctx context.Context, paths home.Paths, python string) error) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs}
	python := cmd.Flags().String("python", "", "the `PATH` of a Python interpreter or a virtual environment")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("python") && *python == "" {
			return usageError("--python needs a path") // an unset shell variable must not mean every environment
		}
		return run(cmd.Context(), a.paths, *python)
	}
	return cmd
}

func (a *app) installShim(ctx context.Context, paths home.Paths, python string) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	status, err := shim.Install(ctx, paths, python, program)
	if err != nil {
		return err
	}
	a.say("%s now starts %s\nwrote %s", status.Python, status.Program, status.File)
	if _, err := a.attach(ctx); err == nil {
		a.note("A daemon is running. If it is GAIA's own, `gaiad restart` replaces it.")
	}
	return nil
}

func (a *app) uninstallShim(ctx context.Context, paths home.Paths, python string) (err error) {
	var files []string
	if python == "" {
		files, err = shim.RemoveAll(paths, false)
	}
	if python == "" && err == nil && len(files) == 0 {
		// The list goes when the home is purged, and the shim stays.
		if status, _ := shim.Inspect(ctx, paths, ""); status.Program != "" {
			python = status.Python
		}
	}
	if python != "" {
		files, err = shim.Remove(ctx, paths, python)
	}
	for _, file := range files {
		a.say("removed %s", file)
	}
	if err == nil && len(files) == 0 {
		a.say("no shim is installed")
	}
	if _, notRunning := a.attach(ctx); len(files) > 0 && notRunning == nil {
		a.note("The daemon still runs. After `gaiad stop`, GAIA starts its own.")
	}
	return err
}

func (a *app) shimStatusCommand() *cobra.Command {
	var asJSON *bool
	cmd := a.shimVerb("status", "Show which Python environments start gaiad", func(ctx context.Context, paths home.Paths, python string) error {
		statuses, err := a.shimStatuses(ctx, paths, python)
		if err != nil {
			return err
		}
		if *asJSON {
			err = a.printJSON(map[string][]shim.Status{"shims": statuses})
		} else {
			a.printShims(statuses)
		}
		if err == nil && (len(statuses) == 0 || slices.ContainsFunc(statuses, func(s shim.Status) bool { return s.State != shim.Active })) {
			return exitError{code: exitOther}
		}
		return err
	})
	cmd.Long = "Show which Python environments start gaiad. Exit 3 unless there is one and all of them do."
	asJSON = jsonFlag(cmd)
	return cmd
}

// shimStatuses describes the chosen environment, else the recorded ones, else GAIA's if there is one.
func (a *app) shimStatuses(ctx context.Context, paths home.Paths, python string) (statuses []shim.Status, err error) {
	if python == "" {
		statuses, err = shim.List(paths)
		if err != nil || len(statuses) > 0 {
			return statuses, err
		}
	}
	status, err := shim.Inspect(ctx, paths, python)
	if err != nil && python == "" {
		a.note("%v", err)
		return statuses, nil
	}
	return []shim.Status{status}, err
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
func shimLaunchCommand() *cobra.Command {
	return &cobra.Command{
		Use: "launch", Short: "Run the daemon as a child of the Python that GAIA spawned", Hidden: true, Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			program, err := os.Executable()
			if err != nil {
				return err
			}
			code, err := shim.Launch(program)
			if code != 0 {
				return exitError{code: code}
			}
			return err
		},
	}
}
