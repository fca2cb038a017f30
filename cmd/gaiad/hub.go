package main

import "github.com/spf13/cobra"

func hubCommand() *cobra.Command { return parent("hub", "") }
