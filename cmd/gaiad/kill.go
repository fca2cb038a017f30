package main

import (
	"cmp"
	"errors"
	"strconv"

	"github.com/spf13/cobra"

	"gaiad/cmd/gaiad/internal/lifecycle"
	"gaiad/internal/plain"
)

func (a *app) killCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "kill (--daemons | --lemonade)",
		Short: "End daemons whose home is gone, or this home's Lemonade",
		Args:  cobra.NoArgs,
	}
	daemons := cmd.Flags().Bool("daemons", false, "list every daemon, and end those whose home or instance.json is gone")
	lemonade := cmd.Flags().Bool("lemonade", false, "stop GAIA's Lemonade, with or without a daemon")
	cmd.MarkFlagsOneRequired("daemons", "lemonade")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if *daemons {
			err = a.killOrphanedDaemons()
		}
		if *lemonade {
			err = errors.Join(err, a.stopLemonade(cmd.Context()))
		}
		return err
	}
	return cmd
}

func (a *app) killOrphanedDaemons() (failures error) {
	found, err := lifecycle.KillOrphans()
	if err != nil {
		return err
	}
	if len(found) == 0 {
		a.note("No daemon was found.")
		return nil
	}
	rows := table{{"PID", "AGE", "HOST DIR", "ACTION"}}
	for _, daemon := range found {
		action := "left running"
		if daemon.Err != nil {
			action, failures = "would not end", errors.Join(failures, daemon.Err)
		} else if daemon.Orphaned {
			action = "ended: its home is gone"
		}
		rows.row(strconv.Itoa(daemon.Process.PID), plain.Duration(daemon.Age), cmp.Or(daemon.Host, "unknown"), action)
	}
	rows.print(a)
	return failures
}
