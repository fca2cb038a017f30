package main

import "github.com/spf13/cobra"

func openAICommand() *cobra.Command { return parent("openai", "") }
