package main

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/modelfile"
	"gaiad/internal/plain"
)

func (a *app) modelsLinkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "link [FOLDER|FILE.gguf]", Short: "Use models where they are, such as Ollama's and LM Studio's", Args: cobra.MaximumNArgs(1),
		Long: "Use the GGUF models in a folder without copying or changing them.\n" +
			"With no folder, look in those of Ollama, LM Studio and Hugging Face, and ask first. `gaiad models rm` unlinks.",
	}
	yes, asJSON := cmd.Flags().BoolP("yes", "y", false, "do not ask first"), jsonFlag(cmd)
	dryRun := cmd.Flags().Bool("dry-run", false, "only show what would be linked")
	return a.withDaemon(cmd, func(ctx context.Context, daemon *client.Client, args []string) (err error) {
		asks := len(args) == 0 && !*yes && !*dryRun
		request := client.LinkRequest{Paths: modelfile.UsualFolders(a.paths.User), DryRun: asks || *dryRun}
		if len(args) > 0 {
			request.Paths = []string{""}
			request.Paths[0], err = filepath.Abs(args[0])
		}
		switch {
		case err != nil:
			return err
		case len(request.Paths) == 0:
			return fault.Errorf("there is no folder of Ollama, LM Studio or Hugging Face here").Fix("name one: `gaiad models link FOLDER`")
		case asks && *asJSON:
			return usageError("--json goes with a folder, --yes or --dry-run")
		}
		found, err := daemon.LinkModels(ctx, request)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return a.printJSON(found)
		}
		a.showFound(found)
		switch {
		case len(found.Models) == 0 && found.Known == 0:
			return fault.Errorf("there is no model to link in %s", strings.Join(request.Paths, ", ")).Fix("name a GGUF file, or a folder of them")
		case len(found.Models) == 0:
			a.say("Nothing is new: gaiad has the %s there already", plain.Counted(found.Known, "model"))
			return nil
		case *dryRun:
			return nil
		case asks && !a.isInteractive():
			return usageError("nothing was linked; add --yes to do that without being asked")
		case asks && !a.confirm(ctx, linkQuestion(found)):
			return fault.Errorf("nothing was linked").Fix("to link only some, name their folder or file")
		case asks:
			found, err = daemon.LinkModels(ctx, client.LinkRequest{Paths: request.Paths})
			if err != nil {
				return err
			}
		}
		a.say("Linked %s. The files stay where they are", plain.Counted(len(found.Models), "model"))
		if model, found := bestForChat(found.Models); found {
			a.note(`Try: gaiad ask -m %s "What can you do?"`, model)
		}
		return nil
	})
}

func linkQuestion(found client.ModelsLinked) string {
	return "Link " + plain.Counted(len(found.Models), "model") + "? No file is copied or changed."
}

func (a *app) showFound(found client.ModelsLinked) {
	rows := table{{"MODEL", "SIZE", "FITS", "LABELS", "FOLDER"}}
	for _, model := range found.Models {
		rows.row(model.ID, plain.Bytes(model.SizeBytes), fitsWord(model), strings.Join(model.Labels, ", "), filepath.Dir(model.Path))
	}
	if len(found.Models) > 0 {
		rows.print(a)
	}
	for _, model := range found.Models {
		if model.Note != "" {
			a.note("Note: %s runs %s", model.ID, model.Note)
		}
	}
	for _, file := range found.Skipped {
		a.note("Skipped: %s %s", file.Path, file.Reason)
	}
}

func fitsWord(model client.FoundModel) string {
	switch {
	case model.Fits == nil:
		return "-"
	case *model.Fits:
		return "yes"
	}
	return "no"
}

// bestForChat is the largest chat model that is not known to be too large.
func bestForChat(models []client.FoundModel) (name string, found bool) {
	models = slices.DeleteFunc(slices.Clone(models), func(model client.FoundModel) bool {
		return !slices.Contains(model.Labels, "chat") || fitsWord(model) == "no"
	})
	if len(models) == 0 {
		return "", false
	}
	return slices.MaxFunc(models, func(a, b client.FoundModel) int { return cmp.Compare(a.SizeBytes, b.SizeBytes) }).ID, true
}

// offerLink is for an init that is about to download a chat model. It reports whether the plan may have changed.
func (a *app) offerLink(ctx context.Context, download string, mayAsk bool) (linked bool, err error) {
	request := client.LinkRequest{Paths: modelfile.UsualFolders(a.paths.User), DryRun: true}
	if len(request.Paths) == 0 {
		return false, nil
	}
	daemon, err := a.connect(ctx)
	if err != nil {
		return false, err
	}
	found, unsearchable := daemon.LinkModels(ctx, request)
	model, chats := bestForChat(found.Models)
	if unsearchable != nil || !chats { // setup can do without the offer
		return a.offerLinked(ctx, daemon, download, mayAsk)
	}
	if !mayAsk {
		a.note("Note: other programs have %s here, which `gaiad models link` uses without a download", plain.Counted(len(found.Models), "model"))
		return false, nil
	}
	a.note("Other programs have models on this machine:")
	a.showFound(found)
	if !a.confirm(ctx, linkQuestion(found)) {
		return false, nil
	}
	if _, err := daemon.LinkModels(ctx, client.LinkRequest{Paths: request.Paths}); err != nil {
		return false, err
	}
	return true, a.offerAsDefault(ctx, daemon, model, download)
}

// offerLinked is offerLink for the models that were linked earlier.
func (a *app) offerLinked(ctx context.Context, daemon *client.Client, download string, mayAsk bool) (offered bool, err error) {
	list, _ := daemon.Models(ctx, false) // setup meets any failure
	var linked []client.FoundModel
	for _, model := range list.Models {
		if model.Linked && model.Downloaded {
			linked = append(linked, client.FoundModel{ID: model.ID, SizeBytes: model.SizeBytes, Labels: model.Labels})
		}
	}
	if model, chats := bestForChat(linked); chats && mayAsk {
		return true, a.offerAsDefault(ctx, daemon, model, download)
	}
	return false, nil
}

func (a *app) offerAsDefault(ctx context.Context, daemon *client.Client, model, download string) (err error) {
	if a.confirm(ctx, "Chat with "+model+", and not download "+download+"?") {
		_, err = daemon.SetDefaultModel(ctx, client.DefaultModel{Model: model})
	}
	return err
}
