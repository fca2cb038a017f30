package custody

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"slices"
	"strings"

	"gaiad/client"
)

// Page asks for part of a list. The zero Page is its first 100 rows.
type Page struct {
	Cursor string // the Next of the page before
	Limit  int
}

// pager fills a page from one key range after another. A cursor is the key of the last row given out,
// so it stays valid when rows come and go.
type pager struct {
	rows  []row
	next  string
	after []byte
	limit int
	bytes int64

	lifetime context.Context // a stop ends a long search
}

func (p Page) start() (*pager, error) {
	after, err := base64.RawURLEncoding.DecodeString(p.Cursor)
	switch {
	case err != nil:
		return nil, badCursor()
	case p.Limit < 0 || p.Limit > maxPage:
		return nil, invalid(`"limit" must be a whole number from 1 to %d`, maxPage)
	case len(after) == 0:
		after = nil
	}
	return &pager{after: after, limit: cmp.Or(p.Limit, defaultPage)}, nil
}

func badCursor() error {
	return invalid(`"cursor" does not belong to this list`).Fix(`send the "next" of the page before`)
}

// fill adds the rows that keep accepts, or all if it is nil.
func (p *pager) fill(t tables, keep func(row) bool, ranges ...keyRange) error {
	if p.after != nil {
		i := slices.IndexFunc(ranges, func(s keyRange) bool { return bytes.HasPrefix(p.after, s.prefix) })
		if i < 0 {
			return badCursor()
		}
		ranges = ranges[i:]
		ranges[0].after = p.after
	}
	for _, over := range ranges {
		for r := range t.scan(over) {
			if keep != nil && !keep(r) {
				if err := p.lifetime.Err(); err != nil {
					return err
				}
				continue
			}
			if len(p.rows) == p.limit || p.bytes >= maxPageBytes {
				p.next = base64.RawURLEncoding.EncodeToString(rowKey(p.rows[len(p.rows)-1]))
				return nil
			}
			p.rows, p.bytes = append(p.rows, r), p.bytes+sizeOf(r)
		}
	}
	return nil
}

func (s *Store) page(page Page, fill func(tables, *pager) error) (client.RowPage, error) {
	p, err := page.start()
	if err != nil {
		return client.RowPage{}, err
	}
	p.lifetime = s.lifetime
	err = s.view(func(t tables) error { return fill(t, p) })
	result := client.RowPage{Rows: make([]client.Row, len(p.rows)), Next: p.next}
	for i, r := range p.rows {
		result.Rows[i] = r.toAPI()
	}
	return result, err
}

// rangeOf is an agent's rows of one kind: transcripts and the audit log in order, the rest newest first.
func rangeOf(agent string, kind rowKind) keyRange {
	return keyRange{prefix: kindKey(agent, kind), backwards: kind != messageRow && kind != auditRow}
}

// Rows lists what matches the filter, by agent and then by kind. An empty filter.Agent means every agent.
func (s *Store) Rows(filter client.RowFilter, page Page) (client.RowPage, error) {
	keep, err := matcher(filter)
	if err != nil {
		return client.RowPage{}, err
	}
	return s.page(page, func(t tables, p *pager) error { return p.fill(t, keep, t.ranges(filter, p.after)...) })
}

// ranges covers every row that the filter can match, and the agent that a cursor stopped at.
func (t tables) ranges(filter client.RowFilter, cursor []byte) (ranges []keyRange) {
	agents := []string{filter.Agent}
	if filter.Agent == "" {
		stoppedAt, _, _ := bytes.Cut(cursor, []byte{0})
		agents = append(t.agents(), string(stoppedAt))
		slices.Sort(agents)
	}
	for _, agent := range slices.Compact(agents) {
		for _, kind := range kinds {
			over := rangeOf(agent, kind)
			if filter.Session != "" && kind == messageRow {
				over = transcriptRange(agent, filter.Session)
			}
			if filter.Kind == "" || rowKind(filter.Kind) == kind {
				ranges = append(ranges, over)
			}
		}
	}
	return ranges
}

func matcher(f client.RowFilter) (func(row) bool, error) {
	kind := rowKind(f.Kind)
	switch {
	case kind != "" && kindIndex(kind) < 0:
		return nil, invalid("there is no kind %.40q", f.Kind).Fix("use memory, session, message, chunk or audit")
	case f.ID != nil && (kind == "" || kind == sessionRow):
		return nil, invalid("an id needs a kind").Fix("add the kind: memory, message, chunk or audit")
	case f.Agent != "" && !validAgent(f.Agent):
		return nil, invalid("%.40q is not an agent's id", f.Agent).Fix("see `gaiad custody list`")
	}
	if err := atMost("text", f.Text, maxQuery); err != nil {
		return nil, err
	}
	text := fold(f.Text)
	return func(r row) bool {
		return (f.Agent == "" || r.Agent == f.Agent) && (kind == "" || r.Kind == kind) && (f.ID == nil || r.ID == *f.ID) &&
			(f.Session == "" || r.Session == f.Session) && (f.Source == "" || r.Source == f.Source) &&
			(f.Text == "" || mentions(r, text))
	}, nil
}

// mentions looks in everything that an agent chose the words of.
func mentions(r row, folded string) bool {
	return slices.ContainsFunc([]string{r.Content, r.Session, r.Role, r.Source, r.ActionID, r.Action}, func(text string) bool {
		return text != "" && strings.Contains(fold(text), folded)
	})
}
