package main

import "github.com/spf13/cobra"

func custodyCommand() *cobra.Command { return parent("custody", "") }
