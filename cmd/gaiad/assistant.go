package main

import (
	"github.com/spf13/cobra"

	"gaiad/internal/loopback"
	"gaiad/sidecars/assistant"
)

// assistantCommand is how the daemon starts the built-in agent.
func assistantCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "assistant", Short: "Run the built-in agent", Hidden: true, Args: cobra.NoArgs}
	host := cmd.Flags().String("host", loopback.Host, "the address to listen on")
	port := cmd.Flags().Uint16("port", 0, "the port to listen on")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *host != loopback.Host {
			return usageError("--host must be %s", loopback.Host)
		}
		return assistant.Serve(cmd.Context(), int(*port))
	}
	return cmd
}
