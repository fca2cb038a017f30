package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"gaiad/engineering"
	"gaiad/internal/clock"
	"gaiad/internal/plain"
)

func (e *engineeringApp) listCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the jobs, newest first", Args: cobra.NoArgs}
	list := fromStore(e, func(_ context.Context, store *engineering.Store, _ []string) ([]engineering.Listing, error) {
		return store.List()
	})
	return reports(e.app, cmd, list, func(jobs []engineering.Listing) {
		if len(jobs) == 0 {
			e.say("There are no jobs. Make one with `gaiad engineering --developer-mode share`.")
			return
		}
		rows := table{{"ID", "APP", "GRANT", "STAGE", "SUMMARY"}}
		for _, job := range jobs {
			if job.Problem != "" {
				rows.row(job.ID, "", "", "unreadable", job.Problem)
				continue
			}
			if job.Grant == "active" {
				job.Grant = plain.Duration(time.Until(clock.Time(job.ExpiresAt))) + " left"
			}
			rows.row(job.ID, string(job.Backend), job.Grant, job.Stage, plain.Cut(job.Summary, 60))
		}
		rows.print(e.app)
	})
}

func (e *engineeringApp) cleanCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "clean",
		Short: "Say which finished jobs can be deleted, and delete them with --yes",
		Long: "Find the jobs whose grant has expired or been revoked, and say what deleting each would cost.\n" +
			"A job with a running preview, uncommitted changes or unpushed commits is always kept.",
		Args: cobra.NoArgs,
	}
	yes := cmd.Flags().BoolP("yes", "y", false, "delete them")
	clean := fromStore(e, func(ctx context.Context, store *engineering.Store, _ []string) ([]engineering.Cleaning, error) {
		return store.Clean(ctx, *yes)
	})
	return reports(e.app, cmd, clean, e.printCleanings)
}

func (e *engineeringApp) printCleanings(cleanings []engineering.Cleaning) {
	words := map[string]string{engineering.Kept: "Keeping", engineering.WouldDelete: "Would delete", engineering.Deleted: "Deleted"}
	count := map[string]int{}
	for _, job := range cleanings {
		count[job.Action]++
		e.say("%s %s  %s", words[job.Action], job.ID, plain.Line(plain.Cut(job.Summary, 60)))
		if job.Reason != "" {
			e.say("  because %s", job.Reason)
		}
		for _, part := range job.Deletes {
			e.say("  - %s", part)
		}
	}
	if count[engineering.WouldDelete] > 0 {
		e.note("Nothing has been deleted. To delete them for good, add --yes.")
	} else if count[engineering.Deleted] == 0 {
		e.say("There is nothing to delete.")
	}
}
