package main

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gaiad/client"
	"gaiad/lemonade/setup"
)

func (a *app) modelsCommand() *cobra.Command {
	pull := a.modelsPullCommand()
	pull.ValidArgsFunction = a.completeMissingModel
	return parent("models", "List, download, inspect and remove models",
		a.modelsListCommand(), a.modelsShowCommand(), pull, a.modelsSearchCommand(),
		a.modelsImportCommand(), a.modelsLinkCommand(), a.modelsRemoveCommand(),
		a.modelsLoadCommand(), a.modelsUnloadCommand(), a.modelsDefaultCommand(),
		a.modelsAliasCommand(), a.modelsSetCommand(), a.modelsKeyCommand())
}

func (a *app) modelsListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List the downloaded models", Args: cobra.NoArgs}
	all := cmd.Flags().Bool("all", false, "also list those that can be pulled")
	list := fromDaemon(a, func(ctx context.Context, daemon *client.Client, _ []string) (client.Models, error) {
		return daemon.Models(ctx, *all)
	})
	return reports(a, cmd, list, func(list client.Models) {
		if len(list.Models) == 0 {
			a.note("No model is downloaded. `gaiad models list --all` shows those that `gaiad models pull` can fetch.")
			a.note("`gaiad models link` uses those that Ollama or LM Studio has.")
			return
		}
		rows := table{{"MODEL", "STATE", "SIZE", "LABELS"}}
		for _, model := range list.Models {
			rows.row(model.ID, modelState(model), sizeOrDash(model.SizeBytes), strings.Join(model.Labels, ", "))
		}
		rows.print(a)
	})
}

func modelState(model client.Model) string {
	state := "not downloaded"
	switch {
	case model.Recipe == "cloud":
		state = "cloud"
	case model.Server != "":
		state = "on " + model.Server
	case model.Missing != "":
		state = "needs " + model.Missing
	case model.Loaded:
		state = "loaded"
	case model.Downloaded && model.Linked:
		state = "linked"
	case model.Downloaded:
		state = "downloaded"
	}
	if model.Kept {
		state += ", kept"
	}
	if model.Default {
		state += ", default"
	}
	return state
}

// connectForSlot is connect for a command that is about to queue, and says so if it will have to wait.
func (a *app) connectForSlot(ctx context.Context) (*client.Client, error) {
	daemon, err := a.connect(ctx)
	if err != nil {
		return nil, err
	}
	if queue, err := daemon.Queue(ctx); err == nil && queue.Active != nil {
		a.note("Waiting for the model slot, which is in use for %s", queue.Active.Model)
	}
	return daemon, nil
}

func (a *app) modelsLoadCommand() *cobra.Command {
	var request client.LoadRequest
	cmd := &cobra.Command{
		Use:               "load MODEL",
		ValidArgsFunction: a.completeModelAt(0),
		Short:             "Load a model, once the answer in progress has ended",
		Args:              cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.Model = args[0]
			if cmd.Flags().Changed("ctx-size") && request.ContextSize < 1 {
				return usageError("--ctx-size must be above 0")
			}
			daemon, err := a.connectForSlot(cmd.Context())
			if err != nil {
				return err
			}
			model, err := daemon.LoadModel(cmd.Context(), request)
			switch {
			case err != nil:
				return err
			case model.Kept:
				a.say("%s is loaded, and kept until `gaiad models unload`", model.ID)
			case request.Keep:
				a.note("--keep changes nothing here: gaiad never unloads an external server's models")
				fallthrough
			default:
				a.say("%s is loaded", model.ID)
			}
			if len(model.Displaced) > 0 {
				a.note("It took the place of %s. max_loaded_models says how many of one type stay loaded.", strings.Join(model.Displaced, ", "))
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&request.Keep, "keep", false, "keep it however long it is idle, until it is unloaded")
	cmd.Flags().IntVar(&request.ContextSize, "ctx-size", 0, "give it a context of this many `TOKENS`")
	return cmd
}

func (a *app) modelsUnloadCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "unload [MODEL]",
		ValidArgsFunction: a.completeModelAt(0),
		Short:             "Unload a model, or all, once the answer in progress has ended",
		Args:              nonEmptyArgs(cobra.MaximumNArgs(1), "the model's name is empty; leave it out to unload all"),
		RunE: func(cmd *cobra.Command, args []string) error {
			name := strings.Join(args, "")
			daemon, err := a.connectForSlot(cmd.Context())
			if err != nil {
				return err
			}
			result, err := daemon.ReleaseModels(cmd.Context(), client.UnloadRequest{Model: name})
			switch {
			case err != nil:
				return err
			case len(result.Unloaded) > 0:
				a.say("Unloaded %s", strings.Join(result.Unloaded, ", "))
			case name != "":
				a.say("%s is not loaded", name)
			default:
				a.say("No model is loaded")
			}
			for _, model := range result.Released {
				if !slices.Contains(result.Unloaded, model) {
					a.say("%s is no longer kept", model)
				}
			}
			return nil
		},
	}
}

func (a *app) modelsPullCommand() *cobra.Command {
	wanted := client.PullRequest{For: "gaiad models pull"}
	cmd := &cobra.Command{
		Use:   "pull MODEL|OWNER/REPO:VARIANT",
		Short: "Download a model",
		Long: "Download a model of Lemonade's catalog, or one from Hugging Face, which is then named REPO-VARIANT.\n" +
			"With --checkpoint it takes the name that you give.\nRunning it again resumes.",
		Args: nonEmptyArgs(cobra.ExactArgs(1), "the model's name is empty"),
		RunE: func(cmd *cobra.Command, args []string) error {
			wanted.Model = args[0]
			if wanted.Checkpoint == "" && !strings.Contains(wanted.Model, "/") && (wanted.Recipe != "" || wanted.Embedding) {
				return usageError("--recipe and --embedding go with --checkpoint or OWNER/REPO:VARIANT")
			}
			daemon, err := a.connect(cmd.Context())
			if err != nil {
				return err
			}
			console := &setupConsole{meter: a.newMeter()}
			pulled, err := daemon.PullModel(cmd.Context(), wanted, setup.Watch(console, setup.ProgressEvent{}))
			console.endBar()
			if pulled.Fetched {
				return a.sayIfDone(err, "Downloaded %s", pulled.Model)
			}
			return a.sayIfDone(err, "%s is downloaded already", pulled.Model)
		},
	}
	cmd.Flags().StringVar(&wanted.Checkpoint, "checkpoint", "", "its files on Hugging Face, as `OWNER/REPO:VARIANT`")
	cmd.Flags().StringVar(&wanted.Recipe, "recipe", "", "the `RECIPE` that runs that checkpoint (default llamacpp)")
	cmd.Flags().BoolVar(&wanted.Embedding, "embedding", false, "that checkpoint is an embedding model")
	return cmd
}
