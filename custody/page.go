package custody

import (
	"bytes"
	"cmp"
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

// pager fills a page from one span after another. A cursor is the key of the last row given out,
// so it stays good when rows come and go.
type pager struct {
	client.RowPage
	after []byte
	limit int
	bytes int64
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
	return &pager{RowPage: client.RowPage{Rows: []row{}}, after: after, limit: cmp.Or(p.Limit, defaultPage)}, nil
}

func badCursor() error {
	return invalid(`"cursor" does not belong to this list`).Fix(`send the "next" of the page before`)
}

// fill adds the rows that keep accepts, or all if it is nil.
func (p *pager) fill(t tables, keep func(row) bool, spans ...span) error {
	if p.after != nil {
		i := slices.IndexFunc(spans, func(s span) bool { return bytes.HasPrefix(p.after, s.prefix) })
		if i < 0 {
			return badCursor()
		}
		spans = spans[i:]
		spans[0].after = p.after
	}
	for _, over := range spans {
		for r := range t.scan(over) {
			if keep != nil && !keep(r) {
				continue
			}
			if len(p.Rows) == p.limit || p.bytes >= maxPageBytes {
				p.Next = base64.RawURLEncoding.EncodeToString(rowKey(p.Rows[len(p.Rows)-1]))
				return nil
			}
			p.Rows, p.bytes = append(p.Rows, r), p.bytes+sizeOf(r)
		}
	}
	return nil
}

func (s *Store) page(page Page, fill func(tables, *pager) error) (client.RowPage, error) {
	p, err := page.start()
	if err != nil {
		return client.RowPage{}, err
	}
	err = s.view(func(t tables) error { return fill(t, p) })
	return p.RowPage, err
}

// spanOf is an agent's rows of one kind: transcripts and the audit log in order, the rest newest first.
func spanOf(agent string, kind client.RowKind) span {
	return span{prefix: kindKey(agent, kind), backwards: kind != client.MessageRow && kind != client.AuditRow}
}

// Rows lists what matches the filter, by agent and then by kind. An empty filter.Agent means every agent.
func (s *Store) Rows(filter client.RowFilter, page Page) (client.RowPage, error) {
	keep, err := matcher(filter)
	if err != nil {
		return client.RowPage{}, err
	}
	return s.page(page, func(t tables, p *pager) error { return p.fill(t, keep, t.spans(filter, p.after)...) })
}

// spans covers every row that the filter can match, and the agent that a cursor stopped at.
func (t tables) spans(filter client.RowFilter, cursor []byte) (spans []span) {
	agents := []string{filter.Agent}
	if filter.Agent == "" {
		stoppedAt, _, _ := bytes.Cut(cursor, []byte{0})
		agents = append(t.agents(), string(stoppedAt))
		slices.Sort(agents)
	}
	for _, agent := range slices.Compact(agents) {
		for _, kind := range kinds {
			over := spanOf(agent, kind)
			if filter.Session != "" && kind == client.MessageRow {
				over = transcriptSpan(agent, filter.Session)
			}
			if filter.Kind == "" || filter.Kind == kind {
				spans = append(spans, over)
			}
		}
	}
	return spans
}

func matcher(f client.RowFilter) (func(row) bool, error) {
	switch {
	case f.Kind != "" && kindIndex(f.Kind) < 0:
		return nil, invalid("there is no kind %.40q", f.Kind).Fix("use memory, session, message, chunk or audit")
	case f.ID != nil && (f.Kind == "" || f.Kind == client.SessionRow):
		return nil, invalid("an id needs a kind").Fix("add the kind: memory, message, chunk or audit")
	case f.Agent != "" && !validAgent(f.Agent):
		return nil, invalid("%.40q is not an agent's id", f.Agent).Fix("see `gaiad custody list`")
	}
	text := fold(f.Text)
	return func(r row) bool {
		return (f.Agent == "" || r.Agent == f.Agent) && (f.Kind == "" || r.Kind == f.Kind) && (f.ID == nil || r.ID == *f.ID) &&
			(f.Session == "" || r.Session == f.Session) && (f.Source == "" || r.Source == f.Source) &&
			(f.Text == "" || mentions(r, text))
	}, atMost("text", f.Text, maxQuery)
}

// mentions looks in everything that an agent chose the words of.
func mentions(r row, folded string) bool {
	return slices.ContainsFunc([]string{r.Content, r.Session, r.Role, r.Source, r.ActionID, r.Action}, func(text string) bool {
		return text != "" && strings.Contains(fold(text), folded)
	})
}
