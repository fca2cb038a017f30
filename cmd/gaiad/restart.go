package main

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"gaiad/client"
	"gaiad/instance"
	"gaiad/internal/home"
	"gaiad/internal/plain"
	"gaiad/internal/resume"
)

const defaultDrain = 30 * time.Second

func restartCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restart",
		Short: "Replace the daemon with this binary, losing nothing",
		Long: "Replace the running daemon with this binary and this shell's environment. Answers in flight\n" +
			"finish first, Lemonade keeps its model, and the agents that were running come back.\n" +
			"If the login service is installed, the new daemon has the program and the settings that\n" +
			"`gaiad service status` shows instead; `gaiad service install` changes those.",
		Args: cobra.NoArgs,
	}
	drain := cmd.Flags().Duration("timeout", defaultDrain, "how long work in flight may take to finish")
	now := cmd.Flags().Bool("now", false, "do not wait for work in flight")
	cmd.MarkFlagsMutuallyExclusive("now", "timeout")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *drain < 0 || *drain > 24*time.Hour {
			return usageError("--timeout must be from 0s to 24h")
		}
		if *now {
			*drain = 0
		}
		return restart(cmd.Context(), *drain)
	}
	return cmd
}

func restart(ctx context.Context, drain time.Duration) error {
	if err := makeWay(ctx, drain); err != nil {
		return err
	}
	// Once the old daemon has gone, Ctrl+C must not leave the home without one.
	return start(context.WithoutCancel(ctx))
}

// makeWay has the running daemon, if any, finish its work and exit with Lemonade left running.
func makeWay(ctx context.Context, drain time.Duration) error {
	paths, err := home.Resolve()
	if err != nil {
		return err
	}
	_, err = instance.Stop(ctx, paths, drain, func(ctx context.Context, record instance.Record) error {
		return askToMakeWay(ctx, paths, record, drain)
	})
	if ctx.Err() != nil {
		note("The daemon still exits when its work is done. Run `gaiad start` to bring it back.")
	}
	return err
}

func askToMakeWay(ctx context.Context, paths home.Paths, record instance.Record, drain time.Duration) error {
	old := client.New(record.URL(), record.Token)
	status, _ := old.Status(ctx)
	if queue, _ := old.Queue(ctx); drain > 0 && (status.RelayedTurns > 0 || queue.Active != nil) {
		note("Waiting up to %s for work in flight; `gaiad restart --now` does not wait.", plain.Duration(drain))
	}
	_, err := old.Handover(ctx, client.HandoverRequest{DrainSeconds: new(drain.Seconds())})
	if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Status == http.StatusNotFound {
		// GAIA's own daemon can only stop, and leaves no list of its agents.
		if err := saveRunningAgents(ctx, paths, old); err != nil {
			note("Its agents will not come back by themselves: %v", err)
		}
		return askToStop(ctx, record)
	}
	return err
}

func saveRunningAgents(ctx context.Context, paths home.Paths, daemon *client.Client) error {
	list, err := daemon.Agents(ctx)
	if err != nil {
		return err
	}
	modes := map[string]string{}
	for _, agent := range list.Agents {
		if agent.State == "running" && agent.Mode != nil {
			modes[agent.ID] = *agent.Mode
		}
	}
	return resume.Save(paths, modes)
}
