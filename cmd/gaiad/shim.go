package main

import "github.com/spf13/cobra"

func shimCommand() *cobra.Command { return parent("shim", "") }
