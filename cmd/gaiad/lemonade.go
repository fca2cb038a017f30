package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"gaiad/client"
	"gaiad/cmd/gaiad/internal/reference"
	"gaiad/lemonade"
)

func (a *app) lemonadeCommand() *cobra.Command {
	verbs := func() []*cobra.Command {
		return []*cobra.Command{
			a.lemonadeStartCommand(), a.lemonadeStopCommand(), a.lemonadeStatusCommand(), a.lemonadeUnloadCommand(),
			a.lemonadeInstallCommand(), a.lemonadeBackendCommand(), a.lemonadeUninstallCommand(),
		}
	}
	embedded := reference.Repeats(parent("embedded", "The same commands, under the name that GAIA gives them", verbs()...))
	return parent("lemonade", "Control GAIA's model server", append(verbs(), embedded)...)
}

func (a *app) lemonadeStartCommand() *cobra.Command {
	var request client.LaunchRequest
	var noInstall bool
	cmd := &cobra.Command{
		Use:   "start",
		Short: "Start Lemonade, installing it first if need be",
		Long:  "Start Lemonade and the daemon that supervises it. It stops again once nothing has used it for a while.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("port") && (request.Port < 1 || request.Port > 65535) {
				return usageError("--port must be from 1 to 65535")
			}
			if limit := request.TimeoutSeconds; cmd.Flags().Changed("timeout") && !(limit > 0 && limit <= 3600) {
				return usageError("--timeout must be above 0 and at most 3600 seconds")
			}
			return a.startLemonade(cmd.Context(), request, !noInstall)
		},
	}
	cmd.Flags().IntVar(&request.Port, "port", 0, "listen on port `N`, in place of the last one used")
	cmd.Flags().Float64Var(&request.TimeoutSeconds, "timeout", 0, "wait this many `SECONDS` for it to be healthy (default 60)")
	cmd.Flags().BoolVar(&noInstall, "no-install", false, "fail if Lemonade is not installed")
	return cmd
}

func (a *app) startLemonade(ctx context.Context, request client.LaunchRequest, install bool) error {
	var installer func(context.Context) error
	if install {
		installer = a.installLemonade
	}
	server, err := a.lifecycle().StartLemonade(ctx, request, installer)
	if err != nil {
		return err
	}
	state := "is already running"
	if server.Started {
		state = "started"
	}
	status := lemonade.Standalone(a.paths).Status(ctx).Embedded
	a.say("Lemonade %s %s: pid %d, %s", server.Version, state, server.PID, server.BaseURL)
	a.say("Its log is %s", status.LogPath)
	a.say("To give this shell its address and key, run: %s", lemonade.LoadEnvCommand(a.paths))
	if status.VersionNote != "" {
		a.note("%s", versionNote(status))
	}
	return nil
}

// askGaiad has a running gaiad answer. With none, it does the work directly rather than start a daemon,
// which would start Lemonade.
func askGaiad[T any](
	ctx context.Context, a *app, ask func(*client.Client, context.Context) (T, error), alone func(*lemonade.Server) (T, error),
) (T, error) {
	if daemon, err := client.Attach(ctx); err == nil {
		if status, err := daemon.Status(ctx); err == nil && status.Version != "" {
			return ask(daemon, ctx)
		}
	}
	return alone(lemonade.Standalone(a.paths))
}

func (a *app) lemonadeStopCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "stop",
		Short: "Stop Lemonade until it is next needed",
		Long:  "Stop Lemonade now, even in the middle of an answer. The next app or command that needs it starts it again.",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return a.stopLemonade(cmd.Context()) },
	}
}

func (a *app) stopLemonade(ctx context.Context) error {
	result, err := askGaiad(ctx, a, (*client.Client).StopLemonade, func(server *lemonade.Server) (client.LemonadeStop, error) {
		stopped, err := server.Stop(ctx, "a command asked for that")
		return client.LemonadeStop{Stopped: stopped}, err
	})
	if result.Stopped {
		return a.sayIfDone(err, "Lemonade stopped")
	}
	return a.sayIfDone(err, "Lemonade is not running")
}

func (a *app) lemonadeUnloadCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "unload",
		Short: "Free the memory of every loaded model",
		Long:  "Unload every model and keep Lemonade running. While it is answering or downloading, nothing is unloaded.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			result, err := askGaiad(cmd.Context(), a, (*client.Client).UnloadModels, func(server *lemonade.Server) (client.LemonadeUnload, error) {
				unloaded, err := server.Unload(cmd.Context(), "a command asked for that")
				return client.LemonadeUnload{Unloaded: unloaded}, err
			})
			if len(result.Unloaded) > 0 {
				return a.sayIfDone(err, "Unloaded %s", strings.Join(result.Unloaded, ", "))
			}
			return a.sayIfDone(err, "No model is loaded")
		},
	}
}
