package main

import "github.com/spf13/cobra"

func eventsCommand() *cobra.Command { return parent("events", "") }
