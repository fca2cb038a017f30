package main

import (
	"context"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"gaiad/client"
	"gaiad/cmd/gaiad/internal/apps"
	"gaiad/cmd/gaiad/internal/conversation"
	"gaiad/daemon/cache"
)

func (a *app) launchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "launch [APP] [-- ARGS...]",
		Short: "Run a coding app, or any command, on a local model",
		Long: "Run an app on a local model, with its own key and the model's real context. None of the app's files is edited.\n" +
			"APP is one of " + strings.Join(apps.Launchable(), ", ") + ". With no APP, ARGS is a command that reads the SDKs' variables.\n" +
			"The exit code is the app's.",
		Example:   "  gaiad launch claude\n  gaiad launch codex -- exec \"Fix the failing test\"\n  gaiad launch -- python script.py",
		ValidArgs: apps.Launchable(),
	}
	model := a.appModelFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		chosen, args, err := appToLaunch(args, cmd.ArgsLenAtDash())
		if err != nil {
			return err
		}
		return a.launch(cmd.Context(), chosen, *model, args)
	}
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return usageError("%v; the app's own flags go after --", err) })
	return cmd
}

// appToLaunch splits a command line whose -- stood before args[dash], or that has none if dash is -1.
func appToLaunch(args []string, dash int) (chosen apps.App, rest []string, err error) {
	choices := strings.Join(apps.Launchable(), ", ")
	if len(args) == 0 {
		return chosen, nil, usageError("name one of %s, or give a command after --", choices)
	}
	if dash == 0 {
		return apps.Command(args[0]), args[1:], nil
	}
	chosen, known := apps.Find(args[0])
	switch {
	case !known:
		err = usageError("there is no app %.80q; name one of %s, or give a command after --", args[0], choices)
	case chosen.Program == "":
		err = usageError("%s cannot be launched; `gaiad openai setup %[1]s` prints its settings", chosen.Name)
	case len(args) > 1 && dash != 1:
		err = usageError("name a model with -m, and put the app's own arguments after --")
	}
	return chosen, args[1:], err
}

func (a *app) launch(ctx context.Context, chosen apps.App, modelName string, args []string) error {
	program, err := chosen.Locate()
	if err != nil {
		return err
	}
	daemon, err := a.connect(ctx)
	if err != nil {
		return err
	}
	name := "gaiad launch " + filepath.Base(chosen.Program)
	model, err := a.modelForApp(ctx, daemon, chosen, conversation.Options{Model: modelName, Name: name})
	if err != nil {
		return err
	}
	settings, key, err := a.configureApp(ctx, daemon, chosen, chosen.Name, model)
	if err != nil {
		return err
	}
	if !model.External {
		defer keepReady(ctx, daemon, name, model.ID, key)()
	}
	code, err := settings.Run(program, args, a.stdin, a.stdout, a.stderr)
	if code != 0 {
		return childExit(code)
	}
	return err
}

// keepReady loads a model and the key's saved prompt while an app starts, and holds them. The app's first request meets any failure.
func keepReady(ctx context.Context, daemon *client.Client, name, model, key string) (release func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx)) // Ctrl+C is the app's from here on
	go func() {
		if _, err := daemon.LoadModel(ctx, client.LoadRequest{Model: model}); err == nil {
			_, _ = daemon.ReadAhead(ctx, cache.KeyOwner(key), model)
		}
	}()
	endLease, err := daemon.HoldLease(ctx, name) // not an app's lease, so that the next launch finds the model loaded
	return func() {
		cancel()
		if err == nil {
			endLease()
		}
	}
}
