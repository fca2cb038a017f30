package main

import (
	"context"

	"github.com/spf13/cobra"
)

func initCommand() *cobra.Command { return parent("init", "Set up Lemonade and a model") }

// runDefaultInit does what `gaiad init --yes` does, with all of its output on stderr.
func runDefaultInit(ctx context.Context) error { return usageError("init is not part of this build") }
