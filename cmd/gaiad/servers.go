package main

import (
	"cmp"
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"gaiad/client"
)

func (a *app) serversCommand() *cobra.Command {
	return parent("servers", "Use the models of other machines and services, beside this one's",
		a.serversAddCommand(), a.serversListCommand(), a.serversRemoveCommand())
}

func (a *app) serversAddCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "add NAME URL", Short: "Add a server, whose models are then NAME/MODEL", Args: cobra.ExactArgs(2),
		Long:    "Add a Lemonade, llama-server, Ollama, vLLM, another gaiad or any OpenAI-compatible service. Its models are then NAME/MODEL.",
		Example: "  gaiad servers add desk 192.168.1.20:11434\n  gaiad servers add lab https://llm.example.com/v1 --key-stdin < key.txt",
	}
	var request client.NewServer
	keyOnStdin := cmd.Flags().Bool("key-stdin", false, "read its key from stdin, and keep it in the credential store")
	cmd.Flags().IntVar(&request.Parallel, "parallel", 0,
		"send it `N` requests at once, and queue the rest by priority (default: as it says, or all)")
	return a.withDaemon(cmd, func(ctx context.Context, daemon *client.Client, args []string) (err error) {
		request.Name, request.URL = args[0], args[1]
		if *keyOnStdin {
			request.APIKey, err = a.readServerKey(ctx)
			if err != nil {
				return err
			}
		}
		server, err := daemon.AddServer(ctx, request)
		if err != nil {
			return err
		}
		a.say("Added %s at %s. `gaiad models list` shows its models (%d), as %s/MODEL", server.Name, server.URL, server.Models, server.Name)
		if !server.OwnNetwork {
			a.note("It is beyond this network, so an app's key needs `gaiad openai key allow KEY %s`.", server.Name)
		}
		return nil
	})
}

func (a *app) serversListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List the servers, and whether each is up", Args: cobra.NoArgs}
	return reports(a, cmd, fromCall(a, (*client.Client).Servers), func(list client.Servers) {
		if len(list.Servers) == 0 {
			a.note("There is no other server. `gaiad servers add NAME URL` adds one.")
			return
		}
		serverTable(list.Servers).print(a)
		for _, server := range list.Servers {
			if server.Problem != nil {
				a.note("%s; %s", server.Problem.Cause, server.Problem.Fix)
			}
		}
	})
}

func serverTable(servers []client.Server) table {
	rows := table{{"SERVER", "STATE", "MODELS", "WAITING", "KIND", "ADDRESS"}}
	for _, s := range servers {
		rows.row(cmp.Or(s.Name, "(main)"), string(s.State), strconv.Itoa(s.Models), strconv.Itoa(s.Waiting), cmp.Or(string(s.Kind), "-"), s.URL)
	}
	return rows
}

func (a *app) serversRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "rm NAME", Aliases: []string{"remove"}, Args: nonEmptyArgs(cobra.ExactArgs(1), "the server's name is empty"),
		Short: "Forget a server and its key, and take its models out of the aliases",
	}
	return a.withDaemon(cmd, func(ctx context.Context, daemon *client.Client, args []string) error {
		server, err := daemon.RemoveServer(ctx, args[0])
		return a.sayIfDone(err, "Removed %s", server.Name)
	})
}
