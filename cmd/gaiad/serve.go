package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"gaiad/daemon"
	"gaiad/instance"
)

func (a *app) serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the daemon in the foreground",
		Long:  "Run the daemon in the foreground until Ctrl+C. If one is running already, say so and exit 0.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			err := daemon.Run(cmd.Context(), a.paths, os.Stderr)
			if errors.Is(err, instance.ErrRunning) {
				a.note("gaiad: %v", err)
				return nil // a failure would have a service manager try again for ever
			}
			return err
		},
	}
	cmd.Flags().StringP("module", "m", "", "ignored; GAIA's tools look for `-m gaia.daemon` on the command line")
	_ = cmd.Flags().MarkHidden("module")
	return cmd
}
