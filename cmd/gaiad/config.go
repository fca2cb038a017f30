package main

import "github.com/spf13/cobra"

func configCommand() *cobra.Command { return parent("config", "Show and change settings") }
