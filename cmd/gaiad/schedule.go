package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"gaiad/client"
	"gaiad/internal/plain"
)

func (a *app) scheduleCommand() *cobra.Command {
	return parent("schedule", "Run prompts at set times",
		a.scheduleAddCommand(), a.scheduleListCommand(), a.scheduleShowCommand(),
		a.scheduleVerb("remove", "Delete a schedule", "Removed", (*client.Client).RemoveSchedule),
		a.scheduleVerb("pause", "Keep a schedule from firing", "Paused", (*client.Client).PauseSchedule),
		a.scheduleVerb("resume", "Let a paused schedule fire again", "Resumed", (*client.Client).ResumeSchedule),
		a.scheduleRunCommand(), a.scheduleHistoryCommand(), scheduleDaemonPointer(),
	)
}

// scheduleDaemonPointer answers those who know `gaia schedule daemon`.
func scheduleDaemonPointer() *cobra.Command {
	return &cobra.Command{
		Use: "daemon", Short: "Not needed", Hidden: true, DisableFlagParsing: true,
		RunE: func(*cobra.Command, []string) error {
			return usageError("`schedule daemon` is not needed: gaiad runs the schedules whenever it runs; " +
				"`gaiad service install` starts it at login")
		},
	}
}

// namedScheduleCommand is a verb whose argument is a schedule's name.
func (a *app) namedScheduleCommand(verb, short string) *cobra.Command {
	return &cobra.Command{
		Use: verb + " NAME", Short: short, Args: nonEmptyArgs(cobra.ExactArgs(1), "the name is empty"), ValidArgsFunction: a.completeSchedule,
	}
}

func (a *app) scheduleVerb(
	verb, short, done string, call func(*client.Client, context.Context, string) (client.Schedule, error),
) *cobra.Command {
	return a.withDaemon(a.namedScheduleCommand(verb, short), func(ctx context.Context, daemon *client.Client, args []string) error {
		_, err := call(daemon, ctx, args[0])
		return a.sayIfDone(err, "%s schedule %q.", done, args[0])
	})
}

func (a *app) scheduleRunCommand() *cobra.Command {
	cmd := a.namedScheduleCommand("run", "Run a schedule now, and print its answer")
	runNow := fromDaemon(a, func(ctx context.Context, daemon *client.Client, args []string) (client.ScheduleRun, error) {
		return daemon.RunSchedule(ctx, args[0])
	})
	return reports(a, cmd, runNow, func(run client.ScheduleRun) {
		if run.Output != "" {
			a.say("%s", strings.TrimRight(run.Output, "\r\n"))
		}
	}, failureOfRun)
}

func failureOfRun(run client.ScheduleRun) error {
	switch {
	case run.Outcome == client.RunInterrupted:
		return fmt.Errorf("schedule %q was interrupted: %s", run.Schedule, run.Error)
	case run.Outcome == client.RunHeldBack:
		return exitError{exitOther, fmt.Errorf("schedule %q: %s", run.Schedule, run.Error)}
	case run.Outcome != client.RunOK:
		return fmt.Errorf("schedule %q failed: %s", run.Schedule, run.Error)
	case run.Delivery != client.DeliveryDone:
		return fmt.Errorf("the answer was not delivered: %s; it is kept, and gaiad will try again", run.DeliveryError)
	}
	return nil
}

// completeSchedule offers the names that the running daemon knows.
func (a *app) completeSchedule(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	if len(args) == 0 {
		list := suggestions(cmd.Context(), (*client.Client).Schedules)
		for _, schedule := range list.Schedules {
			names = append(names, plain.Line(schedule.Name))
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
