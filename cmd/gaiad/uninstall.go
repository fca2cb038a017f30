package main

import "github.com/spf13/cobra"

func uninstallCommand() *cobra.Command { return parent("uninstall", "") }
