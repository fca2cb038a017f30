package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"gaiad/client"
)

func (a *app) stopAgentCommand() *cobra.Command {
	return &cobra.Command{
		Use: "stop-agent ID", Short: "Stop an agent and everything it started",
		Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeAgent,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, cancel := context.WithTimeout(cmd.Context(), 30*time.Second)
			defer cancel()
			daemon, err := client.Attach(ctx)
			if err != nil {
				return err
			}
			_, err = daemon.StopAgent(ctx, args[0])
			return a.sayIfDone(err, "%s is stopped", args[0])
		},
	}
}
