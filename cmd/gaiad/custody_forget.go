package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/plain"
)

func (a *app) custodyForgetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "forget [TEXT]",
		Short: "Erase rows from the store and from every backup",
		Long: "Erase the rows that `gaiad custody search` or `list` shows for the same text and flags, from the store\n" +
			"and from every backup. A session goes with its messages. It asks first, and cannot be undone.",
		Example: "  gaiad custody forget \"4111 1111\"\n  gaiad custody forget --session trip\n  gaiad custody forget --agent email --yes",
	}
	filter := a.filterFlags(cmd)
	all := cmd.Flags().Bool("all", false, "erase everything")
	dryRun := cmd.Flags().Bool("dry-run", false, "only say what would be erased")
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask")
	forget := func(ctx context.Context, _ []string) (none client.Forgotten, err error) {
		if (*filter == client.RowFilter{}) != *all {
			return none, usageError("say what to forget: either a text and filters such as --agent, or --all")
		}
		daemon, err := a.connect(ctx)
		request := client.ForgetRequest{RowFilter: *filter, All: *all, DryRun: *dryRun}
		if err == nil && !*yes && !*dryRun {
			err = a.confirmForget(ctx, daemon, request)
		}
		if err != nil {
			return none, err
		}
		return daemon.Forget(ctx, request)
	}
	return reports(a, cmd, forget, func(report client.Forgotten) {
		if *dryRun {
			a.say("This would erase %s.", describeForgotten(report))
		} else {
			a.say("Erased %s.", describeForgotten(report))
		}
		if report.Original != "" {
			a.note("%s belongs to GAIA's own daemon and is never changed. Delete it if it holds the text too.", report.Original)
		}
	})
}

func (a *app) confirmForget(ctx context.Context, daemon *client.Client, request client.ForgetRequest) error {
	request.DryRun = true
	report, err := daemon.Forget(ctx, request)
	if err != nil {
		return err
	}
	if !a.confirm(ctx, "Erase "+describeForgotten(report)+"? This cannot be undone.") {
		return fault.Errorf("nothing was erased").Fix("answer y, or pass --yes")
	}
	return nil
}

func describeForgotten(report client.Forgotten) string {
	lines := []string{fmt.Sprintf("%s in the store and %d in backups", plain.Counted(report.Rows, "row"), report.BackupRows)}
	for _, path := range report.Unreadable {
		lines = append(lines, "and all of "+path+", which is too damaged to search")
	}
	return strings.Join(lines, ",\n")
}
