package main

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/plain"
)

func (a *app) modelsImportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "import FILE.gguf|FOLDER", Short: "Add a copy of a model, and leave its files as they are", Args: cobra.ExactArgs(1),
		Long: "Copy a model with all its parts, and the image projector and the draft model that lie beside it.\n" +
			"`gaiad models link` uses models without a copy.",
		ValidArgsFunction: cobra.FixedCompletions([]string{"gguf"}, cobra.ShellCompDirectiveFilterFileExt),
	}
	var request client.ModelImport
	cmd.Flags().StringVar(&request.Name, "name", "", "the model's `NAME` (default: the file's)")
	cmd.Flags().BoolVar(&request.Embedding, "embedding", false, "it is an embedding model, whatever its header says")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		request.Path, err = filepath.Abs(args[0])
		if err != nil {
			return err
		}
		daemon, err := a.connect(cmd.Context())
		if err != nil {
			return err
		}
		defer time.AfterFunc(2*time.Second, func() { a.note("Copying %s...", args[0]) }).Stop()
		model, err := daemon.ImportModel(cmd.Context(), request)
		return a.sayIfDone(err, "Imported %s. It is a copy, so you can delete %s", model.ID, args[0])
	}
	return cmd
}

func (a *app) modelsRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "rm MODEL", Aliases: []string{"remove"}, Short: "Delete a model's files, or only unlink it, once its answers have ended",
		Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeModelAt(0),
	}
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask first")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		daemon, err := a.connectForSlot(ctx)
		if err != nil {
			return err
		}
		model, err := daemon.ShowModel(ctx, args[0])
		asks := !*yes && !model.Linked && !model.External // a link loses no file, and an external server's model is refused
		switch {
		case err != nil:
			return err
		case model.ID != args[0] && slices.Contains(model.Aliases, args[0]):
			return fault.Errorf("%s is an alias", args[0]).
				Fix("remove it with `gaiad models alias --rm %s`, or its model with `gaiad models rm %s`", args[0], model.ID)
		case asks && !a.isInteractive():
			return usageError("this deletes the files of %s; add --yes to do that without being asked", model.ID)
		case asks && !a.confirm(ctx, "Delete "+model.ID+inParentheses(sizeOnDisk(model.Model))+"?"):
			return errors.New("nothing was removed")
		}
		removed, err := daemon.RemoveModel(ctx, model.ID)
		if err == nil {
			a.sayModelRemoved(removed)
		}
		return err
	}
	return cmd
}

func (a *app) sayModelRemoved(model client.Model) {
	switch size := sizeOnDisk(model); {
	case model.Linked:
		a.say("Unlinked %s. Its files are unchanged", model.ID)
	case model.Missing != "":
		a.say("Removed %s. Whatever it had in %s is still there", model.ID, model.Missing)
	case !model.Downloaded:
		a.say("%s was not downloaded. Removed any part of it", model.ID)
	case size == "":
		a.say("Removed %s, whose size Lemonade did not report", model.ID)
	default:
		a.say("Removed %s, which freed %s", model.ID, size)
	}
	if len(model.Aliases) > 0 {
		a.say("Removed its aliases: %s", strings.Join(model.Aliases, ", "))
	}
	if model.Default {
		a.note("It was the default model. `gaiad models default` shows the one that is now.")
	}
}

func sizeOnDisk(model client.Model) string {
	if !model.Downloaded || model.SizeBytes == 0 {
		return ""
	}
	return plain.Bytes(model.SizeBytes)
}

func inParentheses(text string) string {
	if text == "" {
		return ""
	}
	return " (" + text + ")"
}
