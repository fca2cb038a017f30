package main

import "github.com/spf13/cobra"

func runsCommand() *cobra.Command { return parent("runs", "") }
