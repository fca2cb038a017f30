package main

import (
	"github.com/spf13/cobra"

	"gaiad/cmd/gaiad/internal/diagnostics"
	"gaiad/internal/plain"
)

func (a *app) diagnosticsCommand() *cobra.Command {
	var options diagnostics.Options
	cmd := &cobra.Command{
		Use:   "diagnostics",
		Short: "Pack the logs and the system's state for a bug report",
		Long: "Pack the logs, the system's state and the doctor's findings into a .tgz, and print its path.\n" +
			"Tokens, keys, custody and the answers of schedules are left out. This starts nothing and sends nothing.",
		Args: cobra.NoArgs,
	}
	cmd.Flags().StringVar(&options.Output, "output", "", "the `PATH` of the archive, or a folder for it (default: the GAIA home)")
	cmd.Flags().BoolVar(&options.NoLogs, "no-logs", false, "leave out the logs")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("output") && options.Output == "" {
			return usageError("--output needs a path")
		}
		written, err := diagnostics.Write(cmd.Context(), a.paths, options)
		if err != nil {
			return err
		}
		for _, reason := range written.LeftOut {
			a.note("Left out %s", reason)
		}
		a.say("%s", written.Path)
		if !options.NoLogs {
			a.note("It has %s, with tokens and keys hidden. An agent may have logged what you asked it, so look before you share it.",
				plain.Counted(written.Files, "file"))
		}
		return nil
	}
	return cmd
}
