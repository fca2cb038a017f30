package main

import (
	"errors"

	"github.com/spf13/cobra"

	"gaiad/cmd/gaiad/internal/lifecycle"
	"gaiad/daemon"
)

func (a *app) stopCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "stop",
		Short: "Stop the daemon, its agents and Lemonade",
		Long: "Stop the daemon, its agents and Lemonade, and anything that a crashed daemon left running.\n" +
			"It stays stopped until the next start or, with the login service, the next login.\n" +
			"Exit 0 also when nothing was running, and 3 if only Lemonade would not stop.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.sayStopped(a.lifecycle().Stop(cmd.Context())) },
	}
}

func (a *app) sayStopped(stopped lifecycle.Stopped, err error) error {
	switch {
	case errors.Is(err, daemon.ErrLemonadeSurvived):
		return exitError{exitOther, err}
	case err != nil:
		return err
	case stopped.PID != 0:
		a.say("gaiad stopped (pid %d)", stopped.PID)
	case stopped.Lemonade:
		a.say("gaiad was not running; stopped its Lemonade")
	default:
		a.say("gaiad is not running")
	}
	return nil
}
