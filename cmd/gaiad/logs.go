package main

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"

	"gaiad/internal/logfile"
	"gaiad/internal/plain"
	"gaiad/sidecars"
)

func (a *app) logsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "logs", Short: "Show the end of the daemon's log, or an agent's", Args: cobra.NoArgs}
	count := cmd.Flags().UintP("lines", "n", 100, "how many lines to show")
	follow := cmd.Flags().BoolP("follow", "f", false, "keep showing new lines until Ctrl+C")
	agent := cmd.Flags().String("agent", "", "show the log of the agent with this `ID`")
	_ = cmd.RegisterFlagCompletionFunc("agent", a.completeAgent)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		path, err := a.logPath(*agent)
		if err != nil {
			return err
		}
		show := func(text []byte) { fmt.Fprint(a.stdout, plain.Text(string(text))) }
		lines, end, err := logfile.LastLines(path, int(min(*count, logfile.MaxSize)))
		if errors.Is(err, fs.ErrNotExist) {
			a.note("There is no log yet.")
		} else if err != nil {
			return err
		}
		show(lines)
		if *follow {
			logfile.Follow(cmd.Context(), func() string { path, _ = a.logPath(*agent); return path }, end, show)
		}
		return nil
	}
	return cmd
}

func (a *app) logPath(agent string) (string, error) {
	if agent == "" {
		return a.paths.Log(), nil
	}
	return sidecars.NewestLog(a.paths, agent)
}
