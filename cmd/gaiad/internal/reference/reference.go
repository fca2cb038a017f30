// Package reference writes the manual's page of commands from the commands themselves.
package reference

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

const introduction = `# Command reference

This page is generated from the commands' own help by ` + "`make docs`" + `.

Results go to stdout, and progress and errors to stderr. The exit code is 0, or 1 for a failure, 2 for a usage error and 130 after Ctrl+C.
`

// Markdown describes root's commands. One that repeats others under GAIA's spelling is listed without them.
func Markdown(root *cobra.Command) string {
	var page strings.Builder
	page.WriteString(introduction)
	for _, cmd := range root.Commands() {
		describe(&page, cmd, "##")
	}
	return page.String()
}

// Repeats marks a command whose children are all described elsewhere.
func Repeats(cmd *cobra.Command) *cobra.Command {
	cmd.Annotations = map[string]string{repeats: "true"}
	return cmd
}

const repeats = "repeats"

func describe(page *strings.Builder, cmd *cobra.Command, heading string) {
	if !cmd.IsAvailableCommand() {
		return
	}
	help := cmp.Or(cmd.Long, cmd.Short+".")
	if !cmd.HasSubCommands() {
		help = cmd.Parent().CommandPath() + " " + cmd.Use + "\n\n" + help
	}
	if cmd.HasExample() {
		help += "\n\n" + cmd.Example
	}
	if flags := cmd.LocalFlags().FlagUsages(); flags != "" {
		help += "\n\n" + flags
	}
	fmt.Fprintf(page, "\n%s %s\n\n```text\n%s\n```\n", heading, cmd.CommandPath(), strings.TrimSpace(help))
	if cmd.Annotations[repeats] != "" {
		return
	}
	for _, child := range cmd.Commands() {
		describe(page, child, "###")
	}
}
