package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gaiad/client"
	"gaiad/cmd/gaiad/internal/apps"
	"gaiad/cmd/gaiad/internal/conversation"
	"gaiad/daemon/models"
	"gaiad/internal/fault"
	"gaiad/internal/modelserver"
	"gaiad/internal/remedy"
	"gaiad/internal/settings"
)

func (a *app) openAISetupCommand() *cobra.Command {
	choices := strings.Join(apps.Names(), ", ")
	cmd := &cobra.Command{
		Use:   "setup APP",
		Short: "Print an app's settings, with its key",
		Long: "Print an app's settings on stdout, with its key, which stays the same until it is revoked.\n" +
			"It opens the port if need be, and edits no file of the app's.\nAPP is one of " + choices + ".",
		Args:      cobra.ExactArgs(1),
		ValidArgs: apps.Names(),
	}
	keyName := cmd.Flags().String("name", "", "the key's `NAME` (default APP), numbered if a key made by hand has it")
	modelName := a.appModelFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		chosen, known := apps.Find(args[0])
		if !known {
			return usageError("there are no settings for %.80q; the apps are %s", args[0], choices)
		}
		daemon, err := a.connect(ctx)
		if err != nil {
			return err
		}
		var model conversation.Model
		if !chosen.ListsModels {
			model, err = a.modelForApp(ctx, daemon, chosen, conversation.Options{Model: *modelName, Name: cmd.CommandPath()})
			if err != nil {
				return err
			}
		}
		setup, _, err := a.configureApp(ctx, daemon, chosen, cmp.Or(*keyName, chosen.Name), model)
		if err != nil {
			return err
		}
		for line := range strings.SplitSeq(setup.Where, "\n") {
			a.note("%s", line)
		}
		for _, line := range setup.Lines {
			a.say("%s", line)
		}
		return nil
	}
	return cmd
}

func (a *app) appModelFlag(cmd *cobra.Command) *string {
	model := cmd.Flags().StringP("model", "m", "", "the `MODEL` to use (default the port's default model, else GAIA's)")
	_ = cmd.RegisterFlagCompletionFunc("model", a.completeModel)
	return model
}

// modelForApp returns a chat model that is downloaded, with the context that it will have.
func (a *app) modelForApp(
	ctx context.Context, daemon *client.Client, chosen apps.App, wanted conversation.Options,
) (model conversation.Model, err error) {
	if wanted.Model == "" {
		wanted.Model, err = a.usualModel()
		if err != nil {
			return model, err
		}
	}
	model, err = conversation.ReadyModel(ctx, a.paths, daemon, a.newConsoleUser(), wanted)
	if err != nil {
		return model, err
	}
	if chosen.Install != "" && !(modelserver.Model{ID: model.ID, Labels: model.Labels}).Chats() {
		return model, fault.Errorf("%s is not a chat model", model.ID).Fix("name another with -m; see `gaiad models list`")
	}
	if size := model.ContextSize; size > 0 && size < chosen.LeastContext {
		fix := "choose another with -m, from `gaiad models list` or `gaiad models search`"
		if !model.External && cmp.Or(model.MaxContextSize, chosen.LeastContext) >= chosen.LeastContext {
			fix = fmt.Sprintf("run `gaiad models set %s --ctx-size %d`", remedy.Quote(model.ID), chosen.LeastContext)
		}
		a.note("%s has a context of %d tokens, and %s needs %d to work well: %s.", model.ID, size, chosen.Name, chosen.LeastContext, fix)
	}
	return model, nil
}

// usualModel is empty if the user has chosen none.
func (a *app) usualModel() (string, error) {
	prefs, err := models.LoadPrefs(a.paths)
	if err != nil {
		return "", err
	}
	config, err := settings.LoadConfig(a.paths.Config)
	return cmp.Or(prefs.Default, config.ChatModel()), err
}

// configureApp opens the port if need be. It returns the app's settings, and the name of its key.
func (a *app) configureApp(
	ctx context.Context, daemon *client.Client, chosen apps.App, keyName string, model conversation.Model,
) (none apps.Settings, _ string, err error) {
	status, err := daemon.OpenAIStatus(ctx)
	if err == nil && !status.Listening {
		status, err = a.openForApp(ctx, daemon)
	}
	if err != nil {
		return none, "", err
	}
	key, err := daemon.AppKey(ctx, keyName)
	if err != nil {
		return none, "", err
	}
	if key.Created {
		a.note("Made the key %s.", key.Name)
	}
	if model.Recipe == "cloud" && !key.Allowed.Cloud {
		return none, "", fault.Errorf("%s is a cloud model, which the key %s may not use", model.ID, key.Name).
			Fix("run `gaiad openai key allow %s cloud`", key.Name)
	}
	setup, err := chosen.Configure(apps.Target{
		Root: strings.TrimSuffix(status.BaseURL, "/v1"), NetworkRoot: strings.TrimSuffix(anyAddress.Replace(status.NetworkURL), "/v1"),
		Key: key.Key, Folder: a.paths.InHost("gaiad-apps"),
		Model: model.Name, Context: model.ContextSize, Vision: slices.Contains(model.Labels, "vision"),
	})
	return setup, key.Name, err
}

// openForApp opens the port on loopback only. Any other address is for `enable` to open.
func (a *app) openForApp(ctx context.Context, daemon *client.Client) (none client.OpenAIStatus, err error) {
	saved, err := settings.Load(a.paths.Settings())
	if err != nil {
		return none, err
	}
	if saved.OpenAIListen != "" {
		return none, fault.Errorf("the OpenAI port is closed").Fix("run `gaiad openai enable`, which also opens it on %s", saved.OpenAIListen)
	}
	status, err := daemon.EnableOpenAI(ctx, client.OpenAIEnable{})
	if err == nil {
		a.note("Opened the port at %s.", status.BaseURL)
	}
	if status.OllamaURL != "" {
		a.note("Opened Ollama's port at %s too, as ollama_enabled is set.", status.OllamaURL)
	}
	return status, err
}
