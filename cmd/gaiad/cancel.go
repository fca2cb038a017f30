package main

import (
	"github.com/spf13/cobra"

	"gaiad/client"
	"gaiad/internal/plain"
)

func (a *app) cancelCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "cancel RUN",
		Short: "End a run in flight",
		Long: "End a run that `gaiad runs` lists, given its RUN or its RUN_ID. " +
			"Its client gets an error event, and its agent, if any, is asked to stop.",
		Args:              nonEmptyArgs(cobra.ExactArgs(1), "name a run; `gaiad runs` lists them"),
		ValidArgsFunction: a.completeRun,
		RunE: func(cmd *cobra.Command, args []string) error {
			daemon, err := client.Attach(cmd.Context())
			if err != nil {
				return err
			}
			run, err := daemon.EndRun(cmd.Context(), args[0])
			return a.sayIfDone(err, "Cancelled run %s of %s after %s.", run.ID, run.Agent, plain.Seconds(run.RunningSeconds))
		},
	}
}

func (a *app) completeRun(cmd *cobra.Command, _ []string, _ string) (ids []string, _ cobra.ShellCompDirective) {
	list := suggestions(cmd.Context(), (*client.Client).Runs)
	for _, run := range list.Runs {
		ids = append(ids, run.ID)
	}
	return ids, cobra.ShellCompDirectiveNoFileComp
}
