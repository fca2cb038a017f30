package main

import "github.com/spf13/cobra"

func dashboardCommand() *cobra.Command { return parent("dashboard", "") }
