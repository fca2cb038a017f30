package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/settings"
	"gaiad/lemonade/setup"
)

func (a *app) configCommand() *cobra.Command {
	cmd := parent("config", "Show and change settings",
		a.configShowCommand(), a.configGetCommand(), a.configSetCommand(), a.configUnsetCommand())
	cmd.PersistentFlags().String("config", "", "use the config.json at this `PATH`")
	return cmd
}

// configPaths applies --config. A daemon reads the home's own file, and so has no interest in another.
func (a *app) configPaths(cmd *cobra.Command) (paths home.Paths, own bool, err error) {
	paths = a.paths
	other, _ := cmd.Flags().GetString("config")
	if other == "" {
		return paths, true, nil
	}
	usual := paths.Config
	paths.Config, err = filepath.Abs(other)
	return paths, home.Real(paths.Config) == home.Real(usual), err
}

func completeSettingKey(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return settings.Keys(), cobra.ShellCompDirectiveNoFileComp
}

// settingText is a value as `config set` takes it.
func settingText(value any) string {
	switch value := value.(type) {
	case nil:
		return ""
	case []string:
		return strings.Join(value, ",")
	}
	return fmt.Sprint(value)
}

type settingList struct {
	Settings []settings.Entry `json:"settings"`
}

func (a *app) configShowCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "show", Short: "List every setting, file by file", Args: cobra.NoArgs}
	return reports(a, cmd, func(context.Context, []string) (list settingList, err error) {
		paths, _, err := a.configPaths(cmd)
		if err == nil {
			list.Settings, err = settings.List(paths)
		}
		return list, err
	}, a.printSettings)
}

func (a *app) printSettings(list settingList) {
	for entries := list.Settings; len(entries) > 0; {
		file, state := entries[0].File, ""
		if _, err := os.Stat(file); err != nil {
			state = " (does not exist yet)"
		}
		var rows table
		for ; len(entries) > 0 && entries[0].File == file; entries = entries[1:] {
			rows.row("  "+entries[0].Key, cmp.Or(settingText(entries[0].Value), "(unset)"), entries[0].Help)
		}
		a.say("%s%s", file, state)
		rows.print(a)
		if len(entries) > 0 {
			a.say("")
		}
	}
}

func (a *app) configGetCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "get KEY", Short: "Print one setting's value", Args: cobra.ExactArgs(1), ValidArgsFunction: completeSettingKey}
	return reports(a, cmd, func(_ context.Context, args []string) (none settings.Entry, err error) {
		paths, _, err := a.configPaths(cmd)
		if err != nil {
			return none, err
		}
		return settings.Get(paths, args[0])
	}, func(entry settings.Entry) { a.say("%s", settingText(entry.Value)) })
}

func (a *app) configSetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "set KEY VALUE",
		Short:             "Change a setting; an empty value restores its default",
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: completeSettingKey,
		RunE:              func(cmd *cobra.Command, args []string) error { return a.setSetting(cmd, args[0], args[1]) },
	}
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && strings.ContainsAny(unknown.GetSpecifiedShortnames(), "0123456789") {
			return exitError{exitFailure, fault.Errorf("no setting takes a negative number").Fix("use 0 or more")}
		}
		return err
	})
	return cmd
}

// configUnsetCommand serves Windows PowerShell too, which drops an empty argument.
func (a *app) configUnsetCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "unset KEY",
		Short:             "Restore a setting's default",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeSettingKey,
		RunE:              func(cmd *cobra.Command, args []string) error { return a.setSetting(cmd, args[0], "") },
	}
}

func (a *app) setSetting(cmd *cobra.Command, key, text string) error {
	paths, own, err := a.configPaths(cmd)
	if err != nil {
		return err
	}
	notes, err := setup.Configure(paths, key, text)
	if err != nil {
		return err
	}
	entry, err := settings.Get(paths, key)
	if err != nil {
		return err
	}
	if value := settingText(entry.Value); value == "" {
		a.say("%s is unset", key)
	} else {
		a.say("%s = %s", key, value)
	}
	if own && setup.ChoosesServer(key) {
		var outcome []string
		outcome, err = setup.Announce(cmd.Context(), func(ctx context.Context) (setup.Daemon, error) { return client.Attach(ctx) })
		notes = append(notes, outcome...)
	}
	for _, line := range notes {
		a.note("%s", line)
	}
	return err
}
