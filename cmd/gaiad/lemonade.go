package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gaiad/client"
	"gaiad/lemonade"
)

func (a *app) lemonadeCommand() *cobra.Command {
	verbs := func() []*cobra.Command {
		return append([]*cobra.Command{
			a.lemonadeStartCommand(), a.lemonadeStopCommand(), a.lemonadeStatusCommand(), a.lemonadeUnloadCommand(),
		}, a.lemonadeInstallCommands()...)
	}
	embedded := parent("embedded", "The same commands, under the name that GAIA gives them", verbs()...)
	return parent("lemonade", "Control GAIA's model server", append(verbs(), embedded)...)
}

func (a *app) lemonadeStartCommand() *cobra.Command {
	var request client.LaunchRequest
	var noInstall bool
	cmd := &cobra.Command{
		Use:   "start",
		Short: "Start Lemonade, installing it first if need be",
		Long:  "Start Lemonade and the daemon that looks after it. As ever, it stops again once nothing has used it for a while.",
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
	// A daemon that we start starts Lemonade too, before it has heard of our port.
	_, wasRunning := lemonade.Running(a.paths)
	request.Move = request.Port != 0 && !wasRunning
	daemon, err := a.connect(ctx)
	if err != nil {
		return err
	}
	if target, err := daemon.LemonadeTarget(ctx); install && err == nil && target.Mode == "gaia" {
		if err := a.installLemonade(ctx); err != nil {
			return err
		}
	}
	server, err := launchLemonade(ctx, daemon, request)
	if err != nil {
		return err
	}
	state := "started"
	if wasRunning && !server.Started {
		state = "is already running"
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

func launchLemonade(ctx context.Context, daemon *client.Client, request client.LaunchRequest) (client.Lemonade, error) {
	if request == (client.LaunchRequest{}) {
		return daemon.EnsureLemonade(ctx) // which GAIA's own daemon serves too
	}
	if request.TimeoutSeconds == 0 {
		return daemon.LaunchLemonade(ctx, request)
	}
	const verdictTime = 5 * time.Second // for the daemon to end a start of ours, and say why it failed
	limited, cancel := context.WithTimeout(ctx, time.Duration(request.TimeoutSeconds*float64(time.Second))+verdictTime)
	defer cancel()
	server, err := daemon.LaunchLemonade(limited, request)
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("Lemonade was not healthy after %gs; `gaiad lemonade status` shows how it goes on", request.TimeoutSeconds)
	}
	return server, err
}

// askGaiad has a running gaiad answer. With none, it does the work directly rather than start a daemon,
// which would start Lemonade.
func askGaiad[T any](ctx context.Context, a *app, ask func(*client.Client, context.Context) (T, error), alone func(*lemonade.Server) (T, error)) (T, error) {
	if daemon, err := a.attach(ctx); err == nil {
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
		RunE: func(cmd *cobra.Command, _ []string) error {
			result, err := askGaiad(cmd.Context(), a, (*client.Client).StopLemonade, func(server *lemonade.Server) (client.LemonadeStop, error) {
				stopped, err := server.Stop(cmd.Context(), "a command asked for that")
				return client.LemonadeStop{Stopped: stopped}, err
			})
			switch {
			case err != nil:
				return err
			case result.Stopped:
				a.say("Lemonade stopped")
			default:
				a.say("Lemonade is not running")
			}
			return nil
		},
	}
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
			switch {
			case err != nil:
				return err
			case len(result.Unloaded) > 0:
				a.say("Unloaded %s", strings.Join(result.Unloaded, ", "))
			default:
				a.say("No model is loaded")
			}
			return nil
		},
	}
}
