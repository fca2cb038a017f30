package main

import (
	"github.com/spf13/cobra"

	"gaiad/internal/build"
)

func newRoot() *cobra.Command {
	cobra.EnableCommandSorting = false
	cobra.MousetrapHelpText = "" // Explorer starts the login entry on Windows
	root := &cobra.Command{
		Use:           "gaiad",
		Short:         "The daemon of AMD GAIA: model server, agents and model queue in one binary",
		Version:       build.Version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	addGroup(root, "Use", askCommand(), initCommand(), configCommand())
	addGroup(root, "Daemon", daemonVerbs(exitOther)...)
	addGroup(root, "Parts", lemonadeCommand(), modelsCommand(), hubCommand(), scheduleCommand(), custodyCommand(), openAICommand())
	addGroup(root, "Install", serviceCommand(), shimCommand(), uninstallCommand())
	addGroup(root, "Look inside", psCommand(), dashboardCommand(), eventsCommand(), runsCommand(), cancelCommand(),
		doctorCommand(), diagnosticsCommand(), killCommand())
	root.AddCommand(
		parent("daemon", "The daemon verbs again, as GAIA spells them and with its exit codes", daemonVerbs(0)...),
		versionCommand(), assistantCommand(),
	)
	return root
}

func daemonVerbs(notRunning int) []*cobra.Command {
	return []*cobra.Command{
		startCommand(), stopCommand(), restartCommand(), statusCommand(notRunning), logsCommand(), serveCommand(),
		agentsCommand(), startAgentCommand(), stopAgentCommand(),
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
