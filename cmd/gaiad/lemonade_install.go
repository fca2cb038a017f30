package main

import "github.com/spf13/cobra"

func lemonadeInstallCommands() []*cobra.Command { return nil }
