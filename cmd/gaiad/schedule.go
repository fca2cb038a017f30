package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"gaiad/client"
	"gaiad/internal/plain"
)

func scheduleCommand() *cobra.Command {
	return parent("schedule", "Run prompts at set times",
		scheduleAddCommand(), scheduleListCommand(), scheduleShowCommand(),
		scheduleVerb("remove", "Delete a schedule", "Removed", (*client.Client).RemoveSchedule),
		scheduleVerb("pause", "Keep a schedule from firing", "Paused", (*client.Client).PauseSchedule),
		scheduleVerb("resume", "Let a paused schedule fire again", "Resumed", (*client.Client).ResumeSchedule),
		scheduleRunCommand(), scheduleHistoryCommand(),
	)
}

// namedScheduleCommand is a verb whose argument is a schedule's name.
func namedScheduleCommand(verb, short string, run func(ctx context.Context, daemon *client.Client, name string) error) *cobra.Command {
	return &cobra.Command{
		Use: verb + " NAME", Short: short, Args: cobra.ExactArgs(1), ValidArgsFunction: completeSchedule,
		RunE: func(cmd *cobra.Command, args []string) error {
			if args[0] == "" {
				return usageError("the name is empty")
			}
			daemon, err := connect(cmd.Context())
			if err != nil {
				return err
			}
			return run(cmd.Context(), daemon, args[0])
		},
	}
}

func scheduleVerb(verb, short, done string, call func(*client.Client, context.Context, string) (client.Schedule, error)) *cobra.Command {
	return namedScheduleCommand(verb, short, func(ctx context.Context, daemon *client.Client, name string) error {
		_, err := call(daemon, ctx, name)
		if err == nil {
			say("%s schedule %q.", done, name)
		}
		return err
	})
}

func scheduleRunCommand() *cobra.Command {
	var asJSON *bool
	cmd := namedScheduleCommand("run", "Run a schedule now, and print its answer", func(ctx context.Context, daemon *client.Client, name string) error {
		run, err := daemon.RunSchedule(ctx, name)
		if err != nil {
			return err
		}
		if *asJSON {
			err = printJSON(run)
		} else if run.Output != "" {
			say("%s", strings.TrimRight(run.Output, "\r\n"))
		}
		switch {
		case run.Outcome != client.RunOK:
			return fmt.Errorf("schedule %q failed: %s", name, run.Error)
		case run.Delivery != client.DeliveryDone:
			return fmt.Errorf("the answer was not delivered: %s; it is kept, and gaiad will try again", run.DeliveryError)
		}
		return err
	})
	asJSON = jsonFlag(cmd)
	return cmd
}

// completeSchedule offers the names that the running daemon knows.
func completeSchedule(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), glanceLimit)
	defer cancel()
	if daemon, err := client.Attach(ctx); err == nil && len(args) == 0 {
		list, _ := daemon.Schedules(ctx)
		for _, schedule := range list.Schedules {
			names = append(names, plain.Line(schedule.Name))
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
