package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

// pointers answer the verbs that people know from ollama and docker with the command that does the job.
func pointers() (commands []*cobra.Command) {
	for _, pair := range [][2]string{
		{"pull", "`gaiad models pull MODEL`"}, {"ls", "`gaiad models list`"}, {"list", "`gaiad models list`"},
		{"rm", "`gaiad models rm MODEL`"}, {"show", "`gaiad models show MODEL`"},
		{"run", "`gaiad chat -m MODEL`, or `gaiad ask -m MODEL QUESTION`"},
	} {
		verb, instead := pair[0], pair[1]
		commands = append(commands, &cobra.Command{
			Use: verb, Short: "Use " + instead, Hidden: true, DisableFlagParsing: true,
			RunE: func(cmd *cobra.Command, _ []string) error {
				fmt.Fprintf(cmd.ErrOrStderr(), "gaiad: there is no `gaiad %s`; use %s\n", verb, instead)
				return exitError{code: exitUsage}
			},
		})
	}
	return commands
}
