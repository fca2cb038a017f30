package main

import "github.com/spf13/cobra"

func psCommand() *cobra.Command { return parent("ps", "") }
