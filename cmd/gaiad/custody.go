package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"gaiad/client"
	"gaiad/internal/clock"
	"gaiad/internal/plain"
)

func (a *app) custodyCommand() *cobra.Command {
	return parent("custody", "See, export and erase what agents have stored",
		a.namingGAIAStores(a.custodyListCommand()), a.namingGAIAStores(a.custodySearchCommand()), a.namingGAIAStores(a.custodyExportCommand()),
		a.custodyImportCommand(), a.namingGAIAStores(a.custodyForgetCommand()), a.namingGAIAStores(a.custodyBackupCommand()),
		a.custodyBackupsCommand(), a.custodyRestoreCommand(), a.custodyVerifyCommand(),
	)
}

var rowKinds = []string{"memory", "session", "message", "chunk", "audit"}

// nonEmptyFlag is for a flag that selects rows, where a script's unset variable would select everything.
func nonEmptyFlag(cmd *cobra.Command, name, usage string, set func(string) error) {
	cmd.Flags().Func(name, usage, func(value string) error {
		if value == "" {
			return errEmptyValue
		}
		return set(value)
	})
}

func (a *app) filterFlags(cmd *cobra.Command) *client.RowFilter {
	filter := &client.RowFilter{}
	nonEmptyFlag(cmd, "agent", "only this agent's rows, by its `ID`", func(value string) error { filter.Agent = value; return nil })
	nonEmptyFlag(cmd, "session", "only this session, by its `NAME`", func(value string) error { filter.Session = value; return nil })
	nonEmptyFlag(cmd, "source", "only the chunks of this `SOURCE`", func(value string) error { filter.Source = value; return nil })
	nonEmptyFlag(cmd, "kind", "only this `KIND`: "+strings.Join(rowKinds, ", "), func(value string) error {
		filter.Kind = client.RowKind(value)
		if !slices.Contains(rowKinds, value) {
			return fmt.Errorf("use one of %s", strings.Join(rowKinds, ", "))
		}
		return nil
	})
	nonEmptyFlag(cmd, "id", "only the row with this `NUMBER`; needs --kind", func(value string) error {
		id, err := strconv.ParseUint(value, 10, 64)
		filter.ID = &id
		if err != nil {
			return errors.New("it must be a whole number")
		}
		return nil
	})
	_ = cmd.RegisterFlagCompletionFunc("agent", a.completeAgent)
	_ = cmd.RegisterFlagCompletionFunc("kind", cobra.FixedCompletions(rowKinds, cobra.ShellCompDirectiveNoFileComp))
	cmd.PreRunE = func(_ *cobra.Command, args []string) error {
		if filter.ID != nil && filter.Kind == "" {
			return usageError("--id needs --kind")
		}
		filter.Text = strings.Join(args, " ")
		if len(args) > 0 && strings.TrimSpace(filter.Text) == "" {
			return usageError("the text is empty")
		}
		return nil
	}
	return filter
}

var errEmptyValue = errors.New("it must not be empty")

func (a *app) custodyListCommand() *cobra.Command {
	return a.rowsCommand(&cobra.Command{
		Use: "list", Short: "Show what each agent has stored or, with a filter, the rows themselves", Args: cobra.NoArgs,
		Example: "  gaiad custody list\n  gaiad custody list --agent gaia --kind memory\n  gaiad custody list --session trip",
	})
}

func (a *app) custodySearchCommand() *cobra.Command {
	return a.rowsCommand(&cobra.Command{
		Use: "search TEXT", Short: "Find the rows that contain a text, in any case", Args: cobra.MinimumNArgs(1),
	})
}

func (a *app) rowsCommand(cmd *cobra.Command) *cobra.Command {
	filter, asJSON := a.filterFlags(cmd), jsonFlag(cmd)
	limit := cmd.Flags().Uint("limit", 100, "show at most this many rows; 0 for all")
	return a.withDaemon(cmd, func(ctx context.Context, daemon *client.Client, _ []string) error {
		if *filter == (client.RowFilter{}) {
			summary, err := daemon.Custody(ctx)
			if err != nil {
				return err
			}
			return a.printCustody(summary, *asJSON)
		}
		page, err := fetchRows(ctx, daemon, *filter, *limit)
		if err != nil {
			return err
		}
		if page.Next != "" {
			defer a.note("There are more rows; show them all with --limit 0.")
		}
		if *asJSON {
			return a.printJSON(page)
		}
		a.printRows(page.Rows, filter.Text)
		return nil
	})
}

func fetchRows(ctx context.Context, daemon *client.Client, filter client.RowFilter, limit uint) (client.RowPage, error) {
	const pageSize = 1000
	all := client.RowPage{Rows: []client.Row{}}
	for left := cmp.Or(limit, math.MaxUint); left > 0; {
		page, err := daemon.CustodyRows(ctx, filter, all.Next, int(min(left, pageSize)))
		all.Rows, all.Next = append(all.Rows, page.Rows...), page.Next
		if err != nil || page.Next == "" {
			return all, err
		}
		left -= uint(len(page.Rows))
	}
	return all, nil
}

func (a *app) printCustody(summary client.CustodySummary, asJSON bool) error {
	if asJSON {
		return a.printJSON(summary)
	}
	if summary.Warning != "" {
		a.note("Warning: %s", summary.Warning)
	}
	if len(summary.Agents) == 0 {
		a.say("Nothing is in custody.")
		return nil
	}
	rows := table{{"AGENT", "MEMORIES", "SESSIONS", "MESSAGES", "CHUNKS", "AUDIT", "SIZE"}}
	for _, usage := range summary.Agents {
		cells := []string{usage.Agent}
		for _, kind := range rowKinds {
			cells = append(cells, strconv.Itoa(usage.Rows[client.RowKind(kind)]))
		}
		rows.row(append(cells, plain.Bytes(usage.Bytes)+" of "+plain.Bytes(usage.Limit))...)
	}
	rows.print(a)
	return nil
}

func (a *app) printRows(rows []client.Row, sought string) {
	if len(rows) == 0 {
		a.note("No row matches.")
		return
	}
	lines := table{{"AGENT", "KIND", "ID", "TIME", "ABOUT", "TEXT"}}
	for _, r := range rows {
		id, about, text := strconv.FormatUint(r.ID, 10), cmp.Or(r.Scope, r.Session, r.Source, r.Action), excerpt(r.Content, sought)
		switch {
		case r.Kind == client.SessionRow:
			id = "-"
		case r.Kind == client.MessageRow:
			text = plain.Cut(r.Role, 20) + ": " + text
		case r.Forgotten:
			text = "(forgotten)"
		}
		lines.row(r.Agent, string(r.Kind), id, localTime(r.Time), cmp.Or(plain.Cut(about, 40), "-"), text)
	}
	lines.print(a)
}

// excerpt shortens text, starting just before what was sought if that would be cut off.
func excerpt(text, sought string) string {
	const width, lead = 80, 20
	before, _, found := strings.Cut(strings.ToLower(text), strings.ToLower(sought))
	if at := utf8.RuneCountInString(before); found && at > width/2 {
		text = "…" + string([]rune(text)[at-lead:])
	}
	return plain.Cut(text, width)
}

func localTime(seconds float64) string { return clock.Time(seconds).Format(time.DateTime) }
