package main

import "github.com/spf13/cobra"

func cancelCommand() *cobra.Command { return parent("cancel", "") }
