package main

import (
	"github.com/spf13/cobra"
)

func newRoot() *cobra.Command {
	cobra.EnableCommandSorting = false
	cobra.MousetrapHelpText = "" // Explorer starts the login entry on Windows
	root := &cobra.Command{
		Use:           "gaiad",
		Short:         "The daemon of AMD GAIA: model server, agents and model queue in one binary",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(serveCommand(), startCommand(), stopCommand(), initCommand(), lemonadeCommand(), configCommand())
	return root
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
