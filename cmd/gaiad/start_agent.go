package main

import (
	"context"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"gaiad/client"
	"gaiad/cmd/gaiad/internal/lifecycle"
)

func (a *app) startAgentCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "start-agent ID", Short: "Start an agent, and the daemon if need be",
		Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeAgent,
	}
	var request client.EnsureRequest
	cmd.Flags().StringVar(&request.Mode, "mode", "", "`user` for the installed binary, or dev for the Python source")
	cmd.Flags().StringVar(&request.DevSourceDir, "dev-src-dir", "", "in dev mode, the absolute source `folder` that you expect to run")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if request.Mode != "" && request.Mode != "user" && request.Mode != "dev" {
			return usageError("--mode must be user or dev, found %q", request.Mode)
		}
		if request.Mode == "dev" && request.DevSourceDir == "" {
			request.DevSourceDir = sourceInCheckout(args[0])
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), lifecycle.EnsureLimit)
		defer cancel()
		daemon, err := a.connect(ctx)
		if err != nil {
			return err
		}
		agent, err := daemon.EnsureAgent(ctx, args[0], request)
		return a.sayIfDone(err, "%s %s is running in %s mode: pid %s, port %s, contract %s",
			agent.ID, orDash(agent.AgentVersion), orDash(agent.Mode), orDash(agent.PID), orDash(agent.Port), orDash(agent.APIVersion))
	}
	return cmd
}

// sourceInCheckout is the agent's source in the git checkout that we stand in, or "" if it has none.
func sourceInCheckout(id string) string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		source := filepath.Join(dir, "hub", "agents", id, "python")
		if _, err := os.Stat(filepath.Join(dir, ".git")); err != nil {
			continue
		}
		if _, err := os.Stat(source); err == nil {
			return source
		}
		break
	}
	return ""
}
