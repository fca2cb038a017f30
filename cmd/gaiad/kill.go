package main

import (
	"cmp"
	"errors"
	"strconv"

	"github.com/spf13/cobra"

	"gaiad/instance"
	"gaiad/internal/plain"
	"gaiad/internal/proc"
)

func killCommand() *cobra.Command {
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
			err = killOrphanedDaemons()
		}
		if *lemonade {
			err = errors.Join(err, lemonadeStopCommand().RunE(cmd, nil))
		}
		return err
	}
	return cmd
}

func killOrphanedDaemons() (failures error) {
	found, err := instance.Survey()
	if err != nil || len(found) == 0 {
		note("No daemon was found.")
		return err
	}
	rows := table{{"PID", "AGE", "HOST DIR", "ACTION"}}
	for _, daemon := range found {
		action := "left running"
		if daemon.Orphaned {
			action = "ended: its home is gone"
			if err := proc.Stop(0, daemon.Process); err != nil {
				action, failures = "would not end", errors.Join(failures, err)
			}
		}
		rows.row(strconv.Itoa(daemon.Process.PID), plain.Duration(daemon.Age), cmp.Or(daemon.Host, "unknown"), action)
	}
	rows.print()
	return failures
}
