package main

import "github.com/spf13/cobra"

func scheduleCommand() *cobra.Command { return parent("schedule", "") }
