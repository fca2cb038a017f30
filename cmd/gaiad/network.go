package main

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gaiad/cmd/gaiad/internal/doctor"
	"gaiad/instance"
)

// usesNetwork is true of the commands for which the daemon may call another machine.
func usesNetwork(cmd *cobra.Command) bool {
	return slices.ContainsFunc(strings.Fields(cmd.CommandPath()), func(word string) bool {
		return slices.Contains([]string{"ask", "chat", "hub", "init", "lemonade", "models"}, word)
	})
}

// noteOtherNetwork gives a likely reason why the daemon cannot reach what this shell can.
func (a *app) noteOtherNetwork(ctx context.Context) {
	daemon, err := instance.Peek(ctx, a.paths)
	if err != nil {
		return
	}
	if cause, fix := doctor.OtherNetwork(a.paths, daemon); cause != "" {
		a.note("gaiad: %s; %s", cause, fix)
	}
}
