package main

import (
	"runtime"

	"github.com/spf13/cobra"

	"gaiad/internal/build"
)

func (a *app) versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Show this binary's version", Args: cobra.NoArgs}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		platform := runtime.GOOS + "/" + runtime.GOARCH
		if *asJSON {
			return a.printJSON(map[string]string{"version": build.Version, "go": runtime.Version(), "platform": platform})
		}
		a.say("gaiad %s (%s, %s)", build.Version, runtime.Version(), platform)
		return nil
	}
	return cmd
}
