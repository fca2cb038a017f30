package main

import (
	"context"

	"github.com/spf13/cobra"
)

func startCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "start",
		Short: "Start the daemon, unless it is running",
		Long:  "Start the daemon, unless it is running. If the login service is installed, its manager starts it.",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return start(cmd.Context()) },
	}
}

func start(ctx context.Context) error {
	record, launched, err := startDaemon(ctx)
	if err != nil {
		return err
	}
	state := "is already running"
	if launched {
		state = "started"
	}
	say("gaiad %s: pid %d, port %d", state, record.PID, record.Port)
	return nil
}
