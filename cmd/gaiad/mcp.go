package main

import (
	"os"

	"github.com/spf13/cobra"

	"gaiad/engineering"
	"gaiad/engineering/bridge"
)

func (a *app) mcpCommand() *cobra.Command {
	var backend, pairingFile string
	cmd := &cobra.Command{
		Use:   "engineering",
		Short: "Serve engineering mode's tools to a coding app, on stdin and stdout",
		Long: "Serve engineering mode's tools to a coding app, on stdin and stdout. The app runs this itself,\n" +
			"once you have added it as `gaiad engineering --developer-mode connect` says.",
		Args: cobra.NoArgs,
	}
	cmd.Flags().StringVar(&backend, "backend", "", "the app that is paired: claude or codex")
	cmd.Flags().StringVar(&pairingFile, "pairing-file", "", "read the token from this file, in place of $"+engineering.TokenVariable)
	_ = cmd.MarkFlagRequired("backend")
	e := a.engineeringFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		store, err := e.open()
		if err != nil {
			return err
		}
		token := os.Getenv(engineering.TokenVariable)
		if pairingFile != "" {
			token, err = engineering.TokenIn(pairingFile)
			if err != nil {
				return err
			}
		}
		session, err := store.Session(engineering.Backend(backend), token)
		if err != nil {
			return err
		}
		return bridge.Serve(cmd.Context(), session, a.stdin, a.stdout)
	}
	return parent("mcp", "MCP servers, which a coding app runs", cmd)
}
