package main

import "github.com/spf13/cobra"

func ownAgentCommands() []*cobra.Command { return nil }
