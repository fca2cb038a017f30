package main

import "github.com/spf13/cobra"

func lemonadeCommand() *cobra.Command {
	return parent("lemonade", "Control GAIA's model server", lemonadeInstallCommands()...)
}
