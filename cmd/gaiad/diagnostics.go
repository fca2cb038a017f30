package main

import "github.com/spf13/cobra"

func diagnosticsCommand() *cobra.Command { return parent("diagnostics", "") }
