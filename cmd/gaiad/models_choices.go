package main

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gaiad/client"
	"gaiad/daemon/models"
	"gaiad/internal/fault"
	"gaiad/internal/plain"
)

func (a *app) modelsShowCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "show MODEL", Short: "Describe a model", Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeModelAt(0)}
	return reports(a, cmd, fromDaemon(a, func(ctx context.Context, daemon *client.Client, args []string) (client.ModelDetails, error) {
		return daemon.ShowModel(ctx, args[0])
	}), func(model client.ModelDetails) { modelTable(model).print(a) })
}

func modelTable(model client.ModelDetails) (rows table) {
	add := func(label string, known bool, value string) {
		if known && value != "" {
			rows.row(label+":", value)
		}
	}
	add("name", true, model.ID)
	add("aliases", true, strings.Join(model.Aliases, ", "))
	add("state", true, modelState(model.Model))
	add("size", model.SizeBytes > 0, plain.Bytes(model.SizeBytes))
	add("architecture", true, model.Architecture)
	add("parameters", model.Parameters > 0, plain.Count(model.Parameters))
	add("quantization", true, model.Quantization)
	add("labels", true, strings.Join(model.Labels, ", "))
	add("recipe", true, model.Recipe)
	add("checkpoint", true, model.Checkpoint)
	add("device", true, model.Device)
	add("context", model.ContextSize > 0, strconv.Itoa(model.ContextSize)+" tokens")
	add("trained context", model.MaxContextSize > 0, strconv.Itoa(model.MaxContextSize)+" tokens")
	if minutes := model.IdleMinutes; minutes != nil {
		add("idle unload", *minutes == 0, "never")
		add("idle unload", *minutes > 0, "after "+strconv.Itoa(*minutes)+" min")
	}
	return rows
}

func (a *app) modelsDefaultCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "default [MODEL]", Short: "Show or choose the model that answers when none is named",
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: a.completeModelAt(0),
	}
	return reports(a, cmd, fromDaemon(a, defaultModel), func(model client.Model) { a.say("%s", model.ID) })
}

// defaultModel first chooses the one that args name, if any.
func defaultModel(ctx context.Context, daemon *client.Client, args []string) (none client.Model, err error) {
	if len(args) > 0 {
		if _, err := daemon.SetDefaultModel(ctx, client.DefaultModel{Model: args[0]}); err != nil {
			return none, err
		}
	}
	list, err := daemon.Models(ctx, true)
	if err != nil {
		return none, err
	}
	if i := slices.IndexFunc(list.Models, func(model client.Model) bool { return model.Default }); i >= 0 {
		return list.Models[i], nil
	}
	return none, fault.Errorf("none of the server's models is the default").Fix("choose one with `gaiad models default MODEL`")
}

func (a *app) modelsAliasCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "alias [ALIAS MODEL...]", Short: "List the aliases, or give a name to a model, or to the first of several that is up",
		Example: "  gaiad models alias gpt-4o-mini Qwen3-0.6B-GGUF\n  gaiad models alias best desk/qwen3:32b Qwen3-0.6B-GGUF\n" +
			"  gaiad models alias --rm gpt-4o-mini",
		ValidArgsFunction: a.completeModelAt(1),
	}
	remove, asJSON := cmd.Flags().String("rm", "", "remove this `ALIAS`"), jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		alias := client.ModelAlias{Alias: *remove}
		switch {
		case len(args) == 0 && !cmd.Flags().Changed("rm"):
			return a.listAliases(*asJSON)
		case len(args) >= 2 && *remove == "" && !slices.Contains(args, ""):
			alias = client.ModelAlias{Alias: args[0], Model: args[1], Fallbacks: args[2:]}
		case len(args) > 0:
			return usageError("give an alias and a model, or only --rm ALIAS")
		}
		daemon, err := a.connect(cmd.Context())
		if err == nil {
			alias, err = daemon.SetAlias(cmd.Context(), alias)
		}
		switch {
		case err != nil:
			return err
		case *asJSON:
			return a.printJSON(alias)
		case *remove != "":
			a.say("%s no longer stands for %s", alias.Alias, modelsOf(alias))
		default:
			a.say("%s stands for %s", alias.Alias, modelsOf(alias))
		}
		return nil
	}
	return cmd
}

func modelsOf(alias client.ModelAlias) string {
	return strings.Join(append([]string{alias.Model}, alias.Fallbacks...), ", or else ")
}

func (a *app) listAliases(asJSON bool) error {
	prefs, err := models.LoadPrefs(a.paths)
	aliases, rows := []client.ModelAlias{}, table{{"ALIAS", "MODEL"}}
	for _, alias := range slices.Sorted(maps.Keys(prefs.Aliases)) {
		entry := client.ModelAlias{Alias: alias, Model: prefs.Aliases[alias], Fallbacks: prefs.Fallbacks[alias]}
		aliases = append(aliases, entry)
		rows.row(alias, modelsOf(entry))
	}
	switch {
	case err != nil:
		return err
	case asJSON:
		return a.printJSON(map[string][]client.ModelAlias{"aliases": aliases})
	case len(aliases) == 0:
		a.note("There is no alias. `gaiad models alias ALIAS MODEL` adds one.")
	default:
		rows.print(a)
	}
	return nil
}

func (a *app) modelsSetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "set MODEL", Short: "Choose a model's context size or idle time", Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeModelAt(0),
		Example: "  gaiad models set Qwen3-0.6B-GGUF --ctx-size 8192 --idle 1h",
	}
	var choices client.ModelChoices
	cmd.Flags().Func("ctx-size", "its context in `TOKENS`, or default", choiceFlag(&choices.ContextSize, parseTokens))
	cmd.Flags().Func("idle", "unload it after this `TIME` without use, as in 30m; or never, or default",
		choiceFlag(&choices.IdleMinutes, parseIdle))
	cmd.MarkFlagsOneRequired("ctx-size", "idle")
	return a.withDaemon(cmd, func(ctx context.Context, daemon *client.Client, args []string) error {
		choices.Model = args[0]
		model, err := daemon.SetModel(ctx, choices)
		if err == nil {
			modelTable(model).print(a)
		}
		return err
	})
}

func choiceFlag(choice **int, parse func(string) (int, error)) func(string) error {
	return func(text string) (err error) {
		value := -1
		if text != "default" {
			value, err = parse(text)
		}
		*choice = &value
		return err
	}
}

func parseTokens(text string) (int, error) {
	tokens, err := strconv.Atoi(text)
	if err != nil || tokens < 1 {
		return 0, errors.New("give a number above 0, or default")
	}
	return tokens, nil
}

func parseIdle(text string) (minutes int, err error) {
	if text == "never" {
		return 0, nil
	}
	idle, err := time.ParseDuration(text)
	if err != nil || idle < time.Minute || idle%time.Minute != 0 {
		return 0, errors.New("give whole minutes, as in 5m or 2h, or never, or default")
	}
	return int(idle / time.Minute), nil
}
