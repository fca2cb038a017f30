package custody

import (
	"bytes"
	"context"
	"errors"
	"io/fs"

	"gaiad/client"
	"gaiad/internal/boltdb"
	"gaiad/internal/home"
	"gaiad/internal/safefile"
)

// Summary says what the store holds for each agent.
func (s *Store) Summary() (summary client.CustodySummary, err error) {
	err = s.view(func(t tables) error {
		summary = t.summary(s.path)
		summary.Warning = s.warning
		return nil
	})
	return summary, err
}

func (t tables) summary(path string) client.CustodySummary {
	summary := client.CustodySummary{Path: path, Agents: []client.CustodyUsage{}}
	for _, agent := range t.agents() {
		total := t.usage(agent)
		listed := client.CustodyUsage{
			Agent: agent, Rows: map[client.RowKind]int{}, Bytes: total.Bytes, Limit: maxAgent, AuditHash: total.lastHash(),
		}
		for i, kind := range kinds {
			listed.Rows[client.RowKind(kind)] = int(total.Rows[i])
		}
		summary.Agents = append(summary.Agents, listed)
	}
	return summary
}

// Verify checks every page, checksum and audit chain. A home that has no store is left without one.
func (s *Store) Verify(ctx context.Context) (client.CustodySummary, error) {
	if !s.everUsed() && !safefile.Exists(s.paths.InHost(sqliteName)) {
		return client.CustodySummary{Path: s.path, Agents: []client.CustodyUsage{}}, nil
	}
	err := s.use(func(db *boltdb.DB) error {
		if err := db.Check(); err != nil {
			return err
		}
		return view(db, func(t tables) error { return t.verify(ctx) })
	})
	if err != nil {
		return client.CustodySummary{}, err
	}
	return s.Summary()
}

// VerifyFile is Verify for a home whose daemon is not running. It writes nothing.
func VerifyFile(ctx context.Context, paths home.Paths) error {
	s := New(ctx, paths, nil)
	if err := s.checkNotMissing(); err != nil {
		return s.toFault(err)
	}
	db, err := boltdb.OpenReadOnly(s.path, format)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return s.toFault(err)
	}
	defer db.Close()
	return s.toFault(view(db, func(t tables) error { return t.verify(ctx) }))
}

func (t tables) verify(ctx context.Context) error {
	for _, table := range t.each() {
		var previous []byte
		for key := range table.scan(keyRange{}) {
			// A scan never reads the keys of branch pages, which a lookup depends on.
			if bytes.Compare(previous, key) >= 0 || table.bucket.Get(key) == nil {
				panic(corruptf("%s is out of place", describeKey(key)))
			}
			previous = key
			if ctx.Err() != nil {
				return ctx.Err()
			}
		}
	}
	return t.walk(ctx, "", func(r row) error {
		if key, _ := indexEntry(r); key != nil && t.index.get(key) == nil {
			panic(corruptf("%s is missing from the index", describeKey(rowKey(r))))
		}
		return nil
	})
}

// walk visits one agent's rows, or everyone's, in key order. It checks the audit chains and the
// usage totals on the way, so that damage is never copied into a backup.
func (t tables) walk(ctx context.Context, agent string, visit func(row) error) error {
	agents, over := t.agents(), keyRange{}
	if agent != "" {
		agents, over.prefix = []string{agent}, append([]byte(agent), 0)
	}
	counted := map[string]usage{}
	for _, agent := range agents {
		counted[agent] = usage{}
	}
	for r := range t.scan(over) {
		total := counted[r.Agent]
		if r.Kind == auditRow {
			if err := checkLink(total, r); err != nil {
				panic(corruptf("%v", err))
			}
		}
		total.count(r, +1)
		counted[r.Agent] = total
		if err := errors.Join(visit(r), ctx.Err()); err != nil {
			return err
		}
	}
	for agent, total := range counted {
		recorded := t.usage(agent)
		if total.AuditHash != recorded.AuditHash {
			panic(corruptf("the audit chain of %s ends at entry %d, not at its latest entry, %d", agent, total.AuditSeq, recorded.AuditSeq))
		}
		total.Terms = recorded.Terms
		if total != recorded {
			panic(corruptf("the rows of %s do not add up to its totals", agent))
		}
	}
	return nil
}
