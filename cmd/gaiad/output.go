package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"gaiad/internal/plain"
)

// say prints a line of the result. Nothing in it can drive the terminal.
func (a *app) say(format string, args ...any) {
	fmt.Fprintln(a.stdout, plain.Text(fmt.Sprintf(format, args...)))
}

// sayIfDone ends a command with a line that tells of its success, or else with its failure.
func (a *app) sayIfDone(failure error, format string, args ...any) error {
	if failure == nil {
		a.say(format, args...)
	}
	return failure
}

// note prints progress or advice, which a script reading the result does not want.
func (a *app) note(format string, args ...any) {
	fmt.Fprintln(a.stderr, plain.Text(fmt.Sprintf(format, args...)))
}

// jsonFlag adds --json to a command that lists or shows something.
func jsonFlag(cmd *cobra.Command) *bool { return cmd.Flags().Bool("json", false, "print JSON") }

func (a *app) printJSON(value any) error { return a.encodeJSON(value, "  ") }

// printJSONLine is for a stream of values, and for programs that look for one line.
func (a *app) printJSONLine(value any) error { return a.encodeJSON(value, "") }

func (a *app) encodeJSON(value any, indent string) error {
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := fmt.Fprint(a.stdout, plain.JSON(encoded.String()))
	return err
}

// table lines up rows of cells. Empty cells at the end of a row leave no trailing space.
type table [][]string

func (t *table) row(cells ...string) { *t = append(*t, cells) }

// optional adds a row unless it has no value.
func (t *table) optional(label, value string) {
	if value != "" {
		t.row(label, value)
	}
}

func (t table) String() string {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, cells := range t {
		for _, cell := range cells {
			fmt.Fprint(columns, plain.Line(cell), "\t")
		}
		fmt.Fprintln(columns)
	}
	_ = columns.Flush()
	var trimmed strings.Builder
	for line := range strings.Lines(text.String()) {
		trimmed.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return trimmed.String()
}

func (t table) print(a *app) { fmt.Fprint(a.stdout, t) }

func sizeOrDash(bytes int64) string {
	if bytes <= 0 {
		return "-"
	}
	return plain.Bytes(bytes)
}
