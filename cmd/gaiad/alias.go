package main

import "github.com/spf13/cobra"

// rootFor returns the commands that the binary serves under the name it was started as.
func rootFor(program string) *cobra.Command { return newRoot() }
