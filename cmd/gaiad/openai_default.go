package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"gaiad/internal/modelserver"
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
		prefs, err := modelserver.LoadPrefs(a.paths)
		switch {
		case err != nil:
			return err
		case prefs.Default == "":
			a.say("Requests for no model, or an unknown one, are refused")
		default:
			a.say("Requests for no model, or an unknown one, are served by %s", prefs.Default)
		}
		return nil
	}
	return cmd
}

// setPortDefault saves a model under the name that the server lists, or none if name is empty.
func (a *app) setPortDefault(ctx context.Context, name string) error {
	if name != "" {
		daemon, err := a.connect(ctx)
		if err != nil {
			return err
		}
		model, err := daemon.ShowModel(ctx, name)
		if err != nil {
			return err
		}
		name = model.ID
	}
	return modelserver.UpdatePrefs(ctx, a.paths, func(prefs *modelserver.Prefs) error {
		prefs.Default = name
		return nil
	})
}
