package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"gaiad/client"
	"gaiad/daemon"
	"gaiad/instance"
	"gaiad/internal/home"
	"gaiad/packaging/service"
)

func stopCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "stop",
		Short: "Stop the daemon, its agents and Lemonade",
		Long: "Stop the daemon, its agents and Lemonade, and anything that a crashed daemon left running.\n" +
			"It stays stopped until the next start or, with the login service, the next login.\n" +
			"Exit 0 also when nothing was running, and 3 if only Lemonade would not stop.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return stop(cmd.Context()) },
	}
}

func stop(ctx context.Context) error {
	paths, err := home.Resolve()
	if err != nil {
		return err
	}
	pid, err := instance.Stop(ctx, paths, 0, askToStop)
	if err != nil {
		return err
	}
	if installed, _ := service.Find(paths); installed != nil {
		if err := installed.Halt(ctx); err != nil {
			note("The login service could not be told of the stop, and would bring back a daemon that had crashed: %v", err)
		}
	}
	stoppedLemonade, err := daemon.StopLeftovers(ctx, paths)
	switch {
	case errors.Is(err, daemon.ErrLemonadeSurvived):
		return exitError{exitOther, err}
	case err != nil:
		return err
	case pid != 0:
		say("gaiad stopped (pid %d)", pid)
	case stoppedLemonade:
		say("gaiad was not running; stopped its Lemonade")
	default:
		say("gaiad is not running")
	}
	return nil
}

func askToStop(ctx context.Context, record instance.Record) error {
	_, err := client.New(record.URL(), record.Token).Shutdown(ctx)
	return err
}
