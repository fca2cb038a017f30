//go:build manual

package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"gaiad/cmd/gaiad/internal/reference"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"
)

// Built with the manual tag, the program writes its man pages and completions into the folder
// that its argument names, or its command reference into a .md file, and does nothing else.
// The tag keeps the generators out of the release.
func init() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: go run -tags manual ./cmd/gaiad FOLDER|FILE.md")
		os.Exit(exitUsage)
	}
	write := writeManual
	if filepath.Ext(os.Args[1]) == ".md" {
		write = writeReference
	}
	if err := write(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(exitFailure)
	}
	os.Exit(0)
}

func writeReference(path string) error {
	return os.WriteFile(path, []byte(reference.Markdown(newApp(os.Stdin, os.Stdout, os.Stderr).newRoot())), 0o644)
}

func writeManual(dir string) error {
	man, completions := filepath.Join(dir, "man", "man1"), filepath.Join(dir, "completions")
	if err := errors.Join(os.MkdirAll(man, 0o755), os.MkdirAll(completions, 0o755)); err != nil {
		return err
	}
	root := newApp(os.Stdin, os.Stdout, os.Stderr).newRoot()
	root.InitDefaultCompletionCmd()
	root.DisableAutoGenTag = true
	escapeHelp(root)
	return errors.Join(
		doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "gaiad " + root.Version, Manual: "gaiad manual"}, man),
		root.GenBashCompletionFileV2(filepath.Join(completions, "gaiad.bash"), true),
		root.GenZshCompletionFile(filepath.Join(completions, "_gaiad")),
		root.GenFishCompletionFile(filepath.Join(completions, "gaiad.fish"), true),
		root.GenPowerShellCompletionFileWithDesc(filepath.Join(completions, "gaiad.ps1")),
	)
}

// escapeHelp keeps help text whole: the generator reads it as Markdown, and would drop <id> as a tag.
func escapeHelp(cmd *cobra.Command) {
	if cmd.Parent() == nil || cmd.Parent().Name() != "completion" { // cobra writes that help in Markdown
		cmd.Short, cmd.Long = escapeMarkdown(cmd.Short), escapeMarkdown(cmd.Long)
	}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { flag.Usage = escapeMarkdown(flag.Usage) })
	for _, child := range cmd.Commands() {
		escapeHelp(child)
	}
}

func escapeMarkdown(text string) string {
	escaper := strings.NewReplacer(`\`, `\\`, `<`, `\<`, `*`, `\*`)
	parts := strings.Split(text, "`")
	for i := 0; i < len(parts); i += 2 { // the odd parts are code, which is taken as written
		parts[i] = escaper.Replace(parts[i])
	}
	return strings.Join(parts, "`")
}
