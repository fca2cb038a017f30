package main

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gaiad/client"
	"gaiad/internal/plain"
)

func (a *app) modelsSearchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "search WORDS...", Short: "Find models in the catalog and on Hugging Face, and say which fit this machine",
		Args: cobra.MinimumNArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = a.connected(func(ctx context.Context, daemon *client.Client, args []string) error {
		found, err := daemon.SearchModels(ctx, strings.Join(args, " "))
		switch {
		case err != nil:
			return err
		case *asJSON:
			return a.printJSON(found)
		}
		rows := table{{"MODEL", "SIZE", "FITS", "WHERE"}}
		for i, model := range slices.Concat(found.Catalog, found.HuggingFace) {
			size, where := "-", "Hugging Face"
			if model.SizeBytes > 0 {
				size = plain.Bytes(model.SizeBytes)
			}
			if model.Downloaded {
				where = "downloaded"
			} else if i < len(found.Catalog) {
				where = "catalog"
			}
			rows.row(model.ID, size, fitsWord(model), where)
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
		return nil
	})
	return cmd
}
