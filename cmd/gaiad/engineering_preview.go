package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"gaiad/engineering"
	"gaiad/engineering/preview"
	"gaiad/internal/plain"
)

const notASandbox = "A preview is not a sandbox: it runs the worktree's code with your rights."

func (e *engineeringApp) previewCommand() *cobra.Command {
	start := e.previewVerb("start ID -- COMMAND [ARG...]", "Run a command in the job's worktree, in the background", e.startPreview)
	start.Long = "Run a command in the job's worktree, in the background, with a home of its own and no credential store.\n" +
		"It uses your model server at background priority, through the daemon, which this starts if need be.\n\n" + notASandbox
	start.Args = func(cmd *cobra.Command, args []string) error {
		if cmd.ArgsLenAtDash() != 1 || len(args) < 2 {
			return usageError("give the job and what to run, as in `preview start ID -- COMMAND`")
		}
		return nil
	}
	return parent("preview", "Run the candidate in a job's worktree", start,
		e.previewVerb("status ID", "Show the job's runs, each with the commit that it ran",
			func(_ context.Context, store *engineering.Store, args []string) (preview.Status, error) {
				return store.PreviewStatus(args[0])
			}),
		e.previewVerb("stop ID", "End the preview and every process that it started",
			func(ctx context.Context, store *engineering.Store, args []string) (preview.Status, error) {
				return store.StopPreview(ctx, args[0])
			}),
		&cobra.Command{
			Use: "supervise", Short: "Own a preview's process tree, for `preview start`", Hidden: true, Args: cobra.NoArgs,
			RunE: func(cmd *cobra.Command, _ []string) error { return preview.Supervise(cmd.Context(), e.stdin, e.stdout) },
		},
	)
}

func (e *engineeringApp) startPreview(ctx context.Context, store *engineering.Store, args []string) (preview.Status, error) {
	status, err := store.StartPreview(ctx, args[0], args[1:], preview.Host{
		Supervisor: []string{e.program, "engineering", "preview", "supervise"},
		StartDaemon: func(ctx context.Context) (preview.Daemon, error) {
			daemon, err := e.lifecycle().Start(ctx)
			return preview.Daemon{URL: daemon.URL(), Token: daemon.Token, PID: daemon.PID}, err
		},
	})
	if err == nil {
		e.note(notASandbox)
	}
	return status, err
}

func (e *engineeringApp) previewVerb(
	use, short string, call func(context.Context, *engineering.Store, []string) (preview.Status, error),
) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.ExactArgs(1)}
	return reports(e.app, cmd, fromStore(e, call), func(status preview.Status) {
		if len(status.Runs) == 0 {
			e.say("No preview of this job has been started.")
			return
		}
		rows := table{{"RUN", "COMMIT", "TREE", "STATE", "COMMAND"}}
		for _, run := range status.Runs {
			tree := "clean"
			if run.Dirty {
				tree = "dirty"
			}
			state := cmp.Or(run.Outcome, fmt.Sprintf("running (pid %d)", run.PID))
			rows.row(strconv.Itoa(run.Revision), fmt.Sprintf("%.12s", run.Commit), tree, state, plain.Cut(run.Command, 60))
		}
		rows.print(e.app)
		e.say("\nLog:  %s\nHome: %s", status.Log, status.Home)
	})
}
