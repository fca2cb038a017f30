package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"gaiad/client"
)

func (a *app) openAIKeyCreateCommand() *cobra.Command {
	priorities := []string{string(client.Interactive), string(client.Background)}
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Make a key for one app, and print it",
		Long:  "Make a key for one app. It is printed this once, alone on stdout; gaiad keeps only its hash.",
		Args:  cobra.ExactArgs(1),
	}
	priority := cmd.Flags().String("priority", priorities[0], "its place in the queue: interactive or background")
	metrics := cmd.Flags().Bool("metrics", false, "a key that opens only GET /metrics")
	noInterrupt := cmd.Flags().Bool("no-interrupt", false, "never interrupt and rerun its background requests")
	noSave := cmd.Flags().Bool("no-save", false, "never save its prompts to disk")
	allow := cmd.Flags().StringSlice("allow", nil,
		"let it use cloud models, cause a download, or use a server beyond this network: cloud, download or the server's name")
	only := cmd.Flags().StringSlice("models", nil, "open only these `MODELS` and aliases; a final * stands for any text, as in desk/*")
	cmd.MarkFlagsMutuallyExclusive("models", "metrics")
	cmd.MarkFlagsMutuallyExclusive("allow", "metrics")
	cmd.MarkFlagsMutuallyExclusive("priority", "metrics")
	cmd.MarkFlagsMutuallyExclusive("no-interrupt", "metrics")
	_ = cmd.RegisterFlagCompletionFunc("priority", cobra.FixedCompletions(priorities, cobra.ShellCompDirectiveNoFileComp))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("models") && len(*only) == 0 {
			return usageError("--models needs at least one name")
		}
		request := client.OpenAIKeyRequest{
			Name: args[0], Priority: client.Priority(*priority), NoInterrupt: *noInterrupt, NoSave: *noSave,
			Allowed: allowanceChange(*allow, true).Apply(client.Allowance{Models: *only}),
		}
		if *metrics {
			request.Scope, request.Priority = client.ScopeMetrics, ""
		} else if request.Priority != client.Interactive && request.Priority != client.Background {
			return usageError("--priority must be interactive or background")
		}
		daemon, err := a.connect(cmd.Context())
		if err != nil {
			return err
		}
		created, err := daemon.CreateOpenAIKey(cmd.Context(), request)
		if err != nil {
			return err
		}
		a.say("%s", created.Key)
		a.note("This is the only time that the key %s is shown.", created.Name)
		if status, err := daemon.OpenAIStatus(cmd.Context()); err == nil && !status.Listening {
			a.note("The port is closed: run `gaiad openai enable`.")
		}
		return nil
	}
	return cmd
}

// allowanceChange takes any other word for a server's name, which the daemon checks.
func allowanceChange(words []string, allowed bool) client.AllowanceChange {
	change := client.AllowanceChange{Servers: map[string]bool{}}
	for _, word := range words {
		switch word {
		case "cloud":
			change.Cloud = &allowed
		case "download":
			change.Download = &allowed
		default:
			change.Servers[word] = allowed
		}
	}
	return change
}

func (a *app) openAIKeyAllowanceCommand(verb, short string, allowed bool) *cobra.Command {
	cmd := &cobra.Command{
		Use: verb + " NAME cloud|download|SERVER...", Short: short, Args: cobra.MinimumNArgs(2),
	}
	return a.withDaemon(cmd, func(ctx context.Context, daemon *client.Client, args []string) error {
		key, err := daemon.ChangeAllowance(ctx, args[0], allowanceChange(args[1:], allowed))
		return a.sayIfDone(err, "The key %s is allowed: %s", key.Name, key.Allowed)
	})
}

func (a *app) openAIKeyListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the keys, and what each has used", Args: cobra.NoArgs}
	return reports(a, cmd, fromCall(a, (*client.Client).OpenAIKeys), func(list client.OpenAIKeys) {
		if len(list.Keys) == 0 {
			a.note("There are no keys. Make one with `gaiad openai key create NAME`.")
			return
		}
		rows := table{{"NAME", "SCOPE", "PRIORITY", "CREATED", "ALLOWED"}}
		for _, key := range list.Keys {
			priority := cmp.Or(string(key.Priority), "-")
			if key.NoSave {
				priority += ", never saved"
			}
			if key.NoInterrupt {
				priority += ", never interrupted"
			}
			allowed := key.Allowed.String()
			if key.Scope == client.ScopeMetrics {
				allowed = "-"
			}
			rows.row(key.Name, string(key.Scope), priority, localTime(key.CreatedAt), allowed)
		}
		rows.print(a)
		if len(list.Usage) > 0 {
			a.say("")
			usageTable(list.Usage).print(a)
		}
	})
}

func (a *app) openAIKeyRevokeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "revoke NAME",
		Short: "Delete a key, and end its requests",
		Args:  nonEmptyArgs(cobra.ExactArgs(1), "the key's name is empty"),
	}
	return a.withDaemon(cmd, func(ctx context.Context, daemon *client.Client, args []string) error {
		revoked, err := daemon.RevokeOpenAIKey(ctx, args[0])
		return a.sayIfDone(err, "Revoked the key %s", revoked.Name)
	})
}

func usageTable(uses []client.TokenUse) table {
	rows := table{{"KEY", "MODEL", "REQUESTS", "TOKENS IN", "TOKENS OUT", "TOKENS/S"}}
	for _, use := range uses {
		speed := "-"
		if use.TokensPerSecond > 0 {
			speed = fmt.Sprintf("%.1f", use.TokensPerSecond)
		}
		rows.row(use.Key, use.Model, fmt.Sprint(use.Requests), fmt.Sprint(use.PromptTokens), fmt.Sprint(use.AnswerTokens), speed)
	}
	return rows
}
