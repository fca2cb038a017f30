package main

import (
	"context"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"gaiad/client"
	"gaiad/daemon/models"
	"gaiad/internal/plain"
)

// completeModel offers the aliases and the downloaded models.
func (a *app) completeModel(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	prefs, _ := models.LoadPrefs(a.paths)
	return append(a.modelNames(cmd.Context(), true), slices.Sorted(maps.Keys(prefs.Aliases))...), cobra.ShellCompDirectiveNoFileComp
}

// completeModelAt is completeModel for one argument.
func (a *app) completeModelAt(position int) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, begun string) ([]string, cobra.ShellCompDirective) {
		if len(args) != position {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return a.completeModel(cmd, args, begun)
	}
}

func (a *app) completeMissingModel(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	return a.modelNames(cmd.Context(), false), cobra.ShellCompDirectiveNoFileComp
}

func (a *app) modelNames(ctx context.Context, downloaded bool) (names []string) {
	list := suggestions(ctx, func(daemon *client.Client, ctx context.Context) (client.Models, error) {
		return daemon.Models(ctx, true)
	})
	for _, model := range list.Models {
		if model.Downloaded == downloaded {
			names = append(names, plain.Line(model.ID))
		}
	}
	return names
}
