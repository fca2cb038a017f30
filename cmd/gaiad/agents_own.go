package main

import (
	"context"
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"gaiad/client"
	"gaiad/cmd/gaiad/internal/lifecycle"
	"gaiad/sidecars"
)

func (a *app) addAgentCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add ID [flags] -- COMMAND...",
		Short: "Define an agent of your own",
		Long: "Define an agent of your own. gaiad appends --host and --port to the command, and names\n" +
			"the file that holds its token in GAIA_<ID>_SIDECAR_TOKEN_FILE.",
		Example: "  gaiad agents add shout -- python3 shout.py",
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.ArgsLenAtDash() != 1 || len(args) < 2 {
				return errors.New("give an id, then --, then the command, as in `gaiad agents add shout -- python3 shout.py`")
			}
			return sidecars.CheckOwnID(args[0])
		},
	}
	var agent sidecars.OwnAgent
	cmd.Flags().StringVar(&agent.Service, "service", "", "the `NAME` that its /health answers (default gaia-agent-ID)")
	variables := cmd.Flags().StringArray("env", nil,
		"a variable for it, as `K=V`; K alone copies yours, which keeps a secret off the command line")
	cmd.Flags().StringVar(&agent.Dir, "dir", "", "the `folder` to run it in (default the current one)")
	cmd.Flags().BoolVar(&agent.Autostart, "autostart", false, "start it with the daemon, and now if the daemon is running")
	cmd.Flags().BoolVar(&agent.ModelProxy, "model-proxy", false,
		"give it a LEMONADE_BASE_URL and LEMONADE_API_KEY that always reach the model server")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		agent.Env, err = parseVariables(*variables)
		if err != nil {
			return err
		}
		agent.Command = args[1:]
		return a.addAgent(cmd.Context(), args[0], agent)
	}
	return cmd
}

func parseVariables(pairs []string) (map[string]string, error) {
	variables := map[string]string{}
	for i, pair := range pairs {
		name, value, found := strings.Cut(pair, "=")
		if !found {
			value, found = os.LookupEnv(name)
		}
		if !found { // not quoted: it may be a secret that has lost its name
			return nil, usageError("--env number %d is neither K=V nor the name of a variable that is set", i+1)
		}
		variables[name] = value
	}
	return variables, nil
}

func (a *app) addAgent(ctx context.Context, id string, agent sidecars.OwnAgent) error {
	path, err := sidecars.AddOwn(ctx, a.paths, id, agent)
	if err != nil {
		return err
	}
	a.say("%s is added, in %s", id, path)
	if !agent.Autostart {
		a.note("Try it with `gaiad agents check %s`.", id)
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, lifecycle.EnsureLimit)
	defer cancel()
	daemon, err := client.Attach(ctx)
	if errors.Is(err, client.ErrNotRunning) {
		a.note("It starts with the daemon: run `gaiad start`.")
		return nil
	}
	if err == nil {
		_, err = daemon.EnsureAgent(ctx, id, client.EnsureRequest{})
	}
	return a.sayIfDone(err, "%s is running", id)
}

func (a *app) removeAgentCommand() *cobra.Command {
	return &cobra.Command{
		Use: "remove ID", Short: "Stop an agent of your own and delete its definition",
		Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeAgent,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.sayIfDone(a.lifecycle().RemoveAgent(cmd.Context(), args[0]), "%s is removed", args[0])
		},
	}
}
