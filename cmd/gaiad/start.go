package main

import (
	"github.com/spf13/cobra"

	"gaiad/cmd/gaiad/internal/lifecycle"
)

func (a *app) startCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "start",
		Short: "Start the daemon, unless it is running",
		Long:  "Start the daemon, unless it is running. If the login service is installed, its manager starts it.",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return a.sayStarted(a.lifecycle().Start(cmd.Context())) },
	}
}

func (a *app) sayStarted(started lifecycle.Started, err error) error {
	state := "is already running"
	if started.Launched {
		state = "started"
	}
	return a.sayIfDone(err, "gaiad %s: pid %d, port %d", state, started.PID, started.Port)
}
