package main

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// gaiaVerbs mean in gaiad what they mean in GAIA. `uninstall`, for one, does not.
var gaiaVerbs = []string{"daemon", "hub", "init", "config", "lemonade", "schedule", "kill", "engineering", "mcp"}

func isNamedGAIA(program string) bool {
	return strings.TrimSuffix(strings.ToLower(filepath.Base(program)), ".exe") == "gaia"
}

// gaiaRoot stands in for GAIA's command line on a machine that has its terminal UI and no Python.
func (a *app) gaiaRoot(full *cobra.Command) *cobra.Command {
	root := &cobra.Command{
		Use:           "gaia",
		Short:         "gaiad, standing in for the commands that GAIA's terminal UI runs",
		Version:       full.Version,
		SilenceUsage:  true,
		SilenceErrors: true,
		Args:          cobra.ArbitraryArgs,
	}
	root.SetVersionTemplate("gaiad {{.Version}}\n")
	root.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cmd.Help()
		}
		return usageError("this `gaia` is gaiad, which has no `gaia %s`; that needs GAIA's Python package", args[0])
	}
	root.Flags().SetInterspersed(false) // an unknown verb is the news, not its flags
	for _, cmd := range slices.Clone(full.Commands()) {
		if slices.Contains(gaiaVerbs, cmd.Name()) {
			cmd.GroupID = ""
			root.AddCommand(cmd)
		}
	}
	for _, cmd := range []*cobra.Command{a.versionCommand(), a.serveCommand(), assistantCommand()} {
		cmd.Hidden = true // only gaiad itself runs them
		root.AddCommand(cmd)
	}
	return root
}
