package main

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gaiad/client"
)

func (a *app) modelsSearchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "search WORDS...", Short: "Find models in the catalog and on Hugging Face, and say which fit this machine",
		Args: cobra.MinimumNArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
	}
	search := fromDaemon(a, func(ctx context.Context, daemon *client.Client, args []string) (client.ModelSearch, error) {
		return daemon.SearchModels(ctx, strings.Join(args, " "))
	})
	return reports(a, cmd, search, func(found client.ModelSearch) {
		rows := table{{"MODEL", "SIZE", "FITS", "WHERE"}}
		for i, model := range slices.Concat(found.Catalog, found.HuggingFace) {
			where := "Hugging Face"
			if model.Downloaded {
				where = "downloaded"
			} else if i < len(found.Catalog) {
				where = "catalog"
			}
			rows.row(model.ID, sizeOrDash(model.SizeBytes), fitsWord(model), where)
		}
		if len(rows) > 1 {
			rows.print(a)
			a.note("`gaiad models pull MODEL` downloads one.")
		} else {
			a.note("No model was found. Try fewer words.")
		}
		if found.Problem != "" {
			a.note("Note: the search of Hugging Face failed: %s", found.Problem)
		}
	})
}
