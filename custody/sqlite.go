package custody

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"gaiad/client"
	"gaiad/custody/internal/sqlitefile"
)

// sqliteName is the store of GAIA's own daemon.
const sqliteName = "custody.db"

// Counters record the import: the last rowid taken from each table, and then that it is done.
// They commit with the rows, which is what lets an interrupted import resume.
const (
	sqliteProgress = "sqlite."
	sqliteDone     = sqliteProgress + "done"
)

// sqliteTables has sessions before their messages.
var sqliteTables = []string{"memory", "sessions", "session_messages", "audit", "rag_chunks"}

var sqliteKinds = map[string]client.RowKind{"memory": client.MemoryRow, "audit": client.AuditRow, "rag_chunks": client.ChunkRow}

// adoptSQLite imports GAIA's database once, before the store serves anything, so that its ids are free.
// One that cannot be read is reported, and tried again when the store is next opened.
func (s *Store) adoptSQLite() error {
	original, done := s.paths.InHost(sqliteName), false
	s.warning = ""
	err := view(s.db, func(t tables) error { done = t.counter(sqliteDone) > 0; return nil })
	if err != nil || done || !exists(original) {
		return err
	}
	count, err := s.importSQLite(original)
	switch {
	case s.isDamage(err), err != nil && s.life.Err() != nil:
		return errors.Join(err, s.life.Err())
	case err != nil:
		s.warning = fmt.Sprintf("%s is not fully imported: %v; repair it or move it away, then run `gaiad restart`", original, err)
		s.events.Warn("custody.import_failed", "", "%s", s.warning)
	case count > 0:
		s.events.Info("custody.imported", "", "imported %d rows from %s, which is left as it was", count, original)
	}
	return nil
}

func (s *Store) importSQLite(original string) (count int, err error) {
	file, err := sqlitefile.Open(original)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	owners := map[string]string{} // of the sessions
	for _, table := range sqliteTables {
		taken, err := s.importTable(file, table, owners)
		if count += taken; err != nil {
			return count, err
		}
	}
	return count, update(s.db, func(t tables) error {
		// An empty database stays eligible, for a user who goes back to GAIA's daemon and fills it.
		for name := range t.counters() {
			if strings.HasPrefix(name, sqliteProgress) {
				t.raise(sqliteDone, 1)
			}
		}
		// The last id given out can be above that of every row.
		return file.Scan("sqlite_sequence", func(last sqlitefile.Row) error {
			if kind, found := sqliteKinds[last.Column(0).Text]; found {
				t.raise(string(kind), asID(last.Column(1).Number))
			}
			return nil
		})
	})
}

func (s *Store) importTable(file *sqlitefile.File, table string, owners map[string]string) (count int, err error) {
	var batch []row
	var size, reached int64
	progress := sqliteProgress + table
	if err := view(s.db, func(t tables) error { reached = int64(t.counter(progress)); return nil }); err != nil {
		return 0, err
	}
	commit := func() error {
		err := update(s.db, func(t tables) error {
			for _, r := range batch {
				t.adopt(r)
			}
			t.raise(progress, asID(float64(reached)))
			return nil
		})
		count, batch, size = count+len(batch), nil, 0
		return errors.Join(err, s.life.Err())
	}
	err = file.Scan(table, func(from sqlitefile.Row) error {
		r := sqliteRow(table, from, owners)
		if from.ID <= reached {
			return nil
		}
		if batch, size, reached = append(batch, r), size+writeCost(r), from.ID; size < batchBytes {
			return nil
		}
		return commit()
	})
	if len(batch) > 0 { // after an error too: the rows before it are good
		err = errors.Join(err, commit())
	}
	return count, err
}

// sqliteRow makes whatever SQLite's loose types have let in fit for an export.
func sqliteRow(table string, from sqlitefile.Row, owners map[string]string) row {
	text := func(column int) string { return from.Column(column).Text }
	r, timeColumn := row{Kind: sqliteKinds[table], Agent: text(1), ID: asID(float64(from.ID))}, 4
	switch table {
	case "memory":
		r.Scope, r.Content = text(2), text(3)
	case "rag_chunks":
		r.Content, r.Source = text(2), text(3)
	case "audit":
		r.ActionID, r.Action, r.Content, timeColumn = text(2), text(3), text(4), 5
	case "sessions":
		r.Kind, r.Session, timeColumn = client.SessionRow, text(0), 2
		owners[r.Session] = r.Agent
	case "session_messages":
		r.Kind, r.Agent, r.ID, timeColumn = client.MessageRow, owners[text(1)], asID(from.Column(2).Number), 5
		r.Session, r.Role, r.Content = text(1), text(3), text(4)
	}
	if time := from.Column(timeColumn).Number; math.Abs(time) <= math.MaxFloat64 {
		r.Time = time
	}
	if !validAgent(r.Agent) {
		r.Agent = "gaiad.unknown"
	}
	return r
}

func asID(number float64) uint64 {
	if number > 0 && number < maxID {
		return uint64(number)
	}
	return 0
}

// adopt keeps a row's id if that is still free. It is not when the store was in use before the
// database appeared, or when GAIA gave two messages one seq.
func (t tables) adopt(r row) {
	if r.Kind != client.SessionRow && r.Kind != client.MessageRow {
		if r.ID = max(r.ID, t.nextID(r.Kind)); r.Kind == client.AuditRow {
			r = t.chained(r)
		}
		t.insert(r)
		return
	}
	session, found := t.session(r.Agent, r.Session)
	for found && session.Agent != r.Agent {
		r.Session += "~" + r.Agent
		session, found = t.session(r.Agent, r.Session)
	}
	if !found {
		session = row{Kind: client.SessionRow, Agent: r.Agent, Time: r.Time, Session: r.Session}
		t.insert(session)
	}
	if r.Kind == client.MessageRow {
		r.ID = max(r.ID, session.ID)
		t.insertMessage(session, r)
	}
}
