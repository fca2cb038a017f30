package main

import (
	"context"
	"strings"

	"gaiad/client"
	"gaiad/daemon/models"

	"github.com/spf13/cobra"
)

func (a *app) openAIDefaultCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "default [MODEL]",
		Short: "Show or choose the model for requests that name none, or an unknown one",
		Args:  cobra.MaximumNArgs(1), ValidArgsFunction: a.completeModelAt(0),
	}
	off := cmd.Flags().Bool("off", false, "refuse such requests again")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 && (*off || args[0] == "") {
			return usageError("name a model, or give only --off")
		}
		if *off || len(args) > 0 {
			if err := a.setPortDefault(cmd.Context(), strings.Join(args, "")); err != nil {
				return err
			}
		}
		prefs, err := models.LoadPrefs(a.paths)
		if prefs.Default == "" {
			return a.sayIfDone(err, "Requests for no model, or an unknown one, are refused")
		}
		return a.sayIfDone(err, "Requests for no model, or an unknown one, are served by %s", prefs.Default)
	}
	return cmd
}

// setPortDefault removes the choice if name is empty.
func (a *app) setPortDefault(ctx context.Context, name string) error {
	daemon, err := a.connect(ctx)
	if err == nil {
		_, err = daemon.SetDefaultModel(ctx, client.DefaultModel{Model: name, Port: true})
	}
	return err
}
