package main

import (
	"time"

	"gaiad/cmd/gaiad/internal/lifecycle"

	"github.com/spf13/cobra"
)

func (a *app) restartCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restart",
		Short: "Replace the daemon with this binary, losing nothing",
		Long: "Replace the running daemon with this binary and this shell's environment. Answers in flight\n" +
			"finish first, Lemonade keeps its model, and the agents that were running come back.\n" +
			"If the login service is installed, the new daemon has the program and the settings that\n" +
			"`gaiad service status` shows instead; `gaiad service install` changes those.",
		Args: cobra.NoArgs,
	}
	drain := cmd.Flags().Duration("timeout", lifecycle.DefaultDrain, "how long work in flight may take to finish")
	now := cmd.Flags().Bool("now", false, "do not wait for work in flight")
	cmd.MarkFlagsMutuallyExclusive("now", "timeout")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *drain < 0 || *drain > 24*time.Hour {
			return usageError("--timeout must be from 0s to 24h")
		}
		if *now {
			*drain = 0
		}
		return a.sayStarted(a.lifecycle().Restart(cmd.Context(), *drain))
	}
	return cmd
}
