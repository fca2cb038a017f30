package main

import (
	"time"

	"github.com/spf13/cobra"

	"gaiad/client"
	"gaiad/daemon"
	"gaiad/instance"
	"gaiad/internal/home"
)

func stopCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "stop",
		Short: "Stop the daemon, its agents and Lemonade",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			paths, err := home.Resolve()
			if err != nil {
				return err
			}
			record, _ := instance.Read(paths)
			if process, running := record.Process(); running {
				if _, err := client.New(record.URL(), record.Token).Shutdown(cmd.Context()); err == nil {
					process.EndsWithin(45 * time.Second)
				}
				if err := instance.Reclaim(record); err != nil {
					return err
				}
			}
			_, err = daemon.StopLemonade(cmd.Context(), paths)
			return err
		},
	}
}
