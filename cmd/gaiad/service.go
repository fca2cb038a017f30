package main

import "github.com/spf13/cobra"

func serviceCommand() *cobra.Command { return parent("service", "") }
