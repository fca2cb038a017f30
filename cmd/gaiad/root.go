package main

//go:generate go run -tags nomsgpack,manual . ../../docs/commands.md

import (
	"slices"

	"github.com/spf13/cobra"

	"gaiad/cmd/gaiad/internal/reference"
	"gaiad/internal/build"
)

func (a *app) newRoot() *cobra.Command {
	cobra.EnableCommandSorting = false
	cobra.MousetrapHelpText = "" // Explorer starts the login entry on Windows
	root := &cobra.Command{
		Use:           "gaiad",
		Short:         "The daemon of AMD GAIA: model server, agents and model queue in one binary",
		Version:       build.Version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	addGroup(root, "Use", a.askCommand(), a.chatCommand(), a.launchCommand(), a.pauseCommand(), a.resumeCommand(),
		a.initCommand(), a.configCommand())
	addGroup(root, "Daemon", a.daemonVerbs(exitOther)...)
	addGroup(root, "Parts", a.lemonadeCommand(), a.modelsCommand(), a.serversCommand(), a.hubCommand(),
		a.scheduleCommand(), a.custodyCommand(), a.openAICommand())
	addGroup(root, "Install", a.serviceCommand(), a.shimCommand(), a.uninstallCommand())
	addGroup(root, "Inspect", a.psCommand(), a.dashboardCommand(), a.eventsCommand(), a.runsCommand(), a.cancelCommand(),
		a.cacheCommand(), a.doctorCommand(), a.diagnosticsCommand(), a.killCommand())
	addGroup(root, "Develop GAIA", a.engineeringCommand(), a.mcpCommand())
	root.AddCommand(
		reference.Repeats(parent("daemon", "The daemon's commands, such as start and status, with GAIA's spelling and exit codes",
			a.daemonVerbs(0)...)),
		a.versionCommand(), assistantCommand(),
	)
	root.AddCommand(pointers()...)
	return root
}

func (a *app) daemonVerbs(notRunning int) []*cobra.Command {
	return []*cobra.Command{
		a.startCommand(), a.stopCommand(), a.restartCommand(), a.statusCommand(notRunning), a.logsCommand(), a.serveCommand(),
		a.agentsCommand(), a.startAgentCommand(), a.stopAgentCommand(),
	}
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, cmd := range commands {
		cmd.GroupID = title
	}
	root.AddCommand(commands...)
}

// parent is a command that only holds others. Run alone or with an unknown verb, it is a usage error.
func parent(use, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: use, Short: short, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cmd.SetOut(cmd.ErrOrStderr())
			_ = cmd.Help()
			return exitError{code: exitUsage}
		},
	}
	cmd.AddCommand(children...)
	return cmd
}

// nonEmptyArgs also refuses an empty argument, which is what a script's unset variable gives.
func nonEmptyArgs(count cobra.PositionalArgs, complaint string) cobra.PositionalArgs {
	return cobra.MatchAll(count, func(_ *cobra.Command, args []string) error {
		if slices.Contains(args, "") {
			return usageError("%s", complaint)
		}
		return nil
	})
}
