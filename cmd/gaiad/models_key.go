package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"gaiad/client"

	"github.com/spf13/cobra"
)

func (a *app) modelsKeyCommand() *cobra.Command {
	providers := []string{"amd", "fireworks"}
	return parent("key", "Store or remove a cloud provider's key",
		&cobra.Command{
			Use: "set PROVIDER", Short: "Read a provider's key from stdin, and keep it in the credential store",
			Args: cobra.MatchAll(cobra.ExactArgs(1), oneOf(providers)), ValidArgs: providers, RunE: a.setProviderKey,
		},
		a.withDaemon(&cobra.Command{
			Use: "rm PROVIDER", Aliases: []string{"remove"}, Short: "Remove a provider's key",
			Args: cobra.MatchAll(cobra.ExactArgs(1), oneOf(providers)), ValidArgs: providers,
		}, a.removeProviderKey))
}

// oneOf does not repeat a wrong argument, which may be the key.
func oneOf(providers []string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if !slices.Contains(providers, args[0]) {
			return fmt.Errorf("the provider must be %s", strings.Join(providers, " or "))
		}
		return nil
	}
}

func (a *app) setProviderKey(cmd *cobra.Command, args []string) error {
	ctx, provider := cmd.Context(), args[0]
	key, err := a.readServerKey(ctx)
	if err != nil {
		return err
	}
	daemon, err := a.connect(ctx)
	if err == nil {
		err = daemon.RememberKey(ctx, provider, key)
	}
	if err != nil {
		return err
	}
	a.say("Stored the key of %s", provider)
	switch works, err := daemon.AuthenticateProvider(ctx, provider); {
	case err != nil:
		a.note("It could not be tried: %v", err)
	case !works:
		a.note("Lemonade cannot use the provider's models yet. Check the key, and that the provider is installed there.")
	}
	return nil
}

func (a *app) removeProviderKey(ctx context.Context, daemon *client.Client, args []string) error {
	removed, err := daemon.ForgetKey(ctx, args[0])
	if removed {
		return a.sayIfDone(err, "Removed the key of %s", args[0])
	}
	return a.sayIfDone(err, "No key of %s was stored", args[0])
}
