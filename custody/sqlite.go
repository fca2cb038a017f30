package custody

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strings"

	"gaiad/internal/safefile"
)

// importPrefix begins the counters that say how far each table of GAIA's database has been imported.
// They commit with the rows and outlast them, so an import resumes, and a forgotten row is not taken again.
const importPrefix = "sqlite."

// importMark is the highest rowid and time that have been taken from a table. GAIA only appends,
// so the rowid tells what is new. The time does so in a database that was deleted and begun again.
type importMark struct{ rowid, micros uint64 }

func (t tables) importMark(table sqliteTable) importMark {
	return importMark{t.counter(importPrefix + table.name), t.counter(importPrefix + table.name + ".time")}
}

func (t tables) raiseImportMark(table sqliteTable, from origin, to importMark) {
	if from.counter != "" {
		t.raise(from.counter, to.rowid)
	}
	t.raise(importPrefix+table.name, to.rowid)
	t.raise(importPrefix+table.name+".time", to.micros)
}

// covers allows for a mark without a time, as older stores have.
func (m importMark) covers(r importMark) bool {
	return r.rowid <= m.rowid && (r.micros <= m.micros || m.micros == 0)
}

// origin tells one database's table from that of a database that was begun again, even if its rows are dated earlier.
type origin struct {
	counter string // of the rowids taken from it, named by the time of its first row; "" for an empty table
	whole   bool   // that row has rowid 1, so it is not first only because others were deleted
}

func originPrefix(table sqliteTable) string { return importPrefix + table.name + ".from." }

func (f *sqliteCopy) origin(table sqliteTable) (found origin, err error) {
	errEnough := errors.New("the first row is enough")
	err = f.scan(table, func(rowid uint64, first row) error {
		found = origin{fmt.Sprintf("%s%x", originPrefix(table), math.Float64bits(first.Time)), rowid == 1}
		return errEnough
	})
	if errors.Is(err, errEnough) {
		return found, nil
	}
	return found, err
}

// lastFrom is the highest rowid that may have been taken from an origin. A store that knows no origin cannot tell.
func (t tables) lastFrom(table sqliteTable, from origin) uint64 {
	for name := range t.counters() {
		if from.whole && strings.HasPrefix(name, originPrefix(table)) {
			return t.counter(from.counter)
		}
	}
	return math.MaxUint64
}

// importMarks picks the marks of all tables from a store's counters.
func importMarks(counters map[string]uint64) map[string]uint64 {
	marks := maps.Clone(counters)
	maps.DeleteFunc(marks, func(name string, _ uint64) bool { return !strings.HasPrefix(name, importPrefix) })
	return marks
}

// sqliteFingerprint changes when the database or its log is written.
func sqliteFingerprint(path string) (stamp string) {
	for _, file := range []string{path, path + "-wal"} {
		if info, err := os.Stat(file); err == nil {
			stamp += fmt.Sprintln(info.Size(), info.ModTime().UnixNano())
		}
	}
	return stamp
}

// importSQLiteIfChanged imports what is new in GAIA's database, before the store serves anything, so that its ids are free.
// One that cannot be read is reported, and tried again when the store is next opened.
func (s *Store) importSQLiteIfChanged() error {
	original := s.paths.InHost(sqliteName)
	stamp, unchanged := sqliteFingerprint(original), false
	s.warning = ""
	err := view(s.db, func(t tables) error { unchanged = string(t.totals.get(key("", fingerprintTag))) == stamp; return nil })
	if err != nil || unchanged || !safefile.Exists(original) {
		return err
	}
	count, err := s.importSQLite(original)
	if err == nil {
		err = update(s.db, func(t tables) error { t.totals.put(key("", fingerprintTag), []byte(stamp)); return nil })
	}
	switch {
	case s.isDamage(err), err != nil && s.lifetime.Err() != nil:
		return errors.Join(err, s.lifetime.Err())
	case err != nil:
		s.warning = fmt.Sprintf("%s is not fully imported: %v; repair it or move it away, then run `gaiad restart`", original, err)
		s.events.Warn("custody.import_failed", "", "%s", s.warning)
	case count > 0:
		s.events.Info("custody.imported", "", "imported %d rows from %s, which is left as it was", count, original)
	}
	return nil
}

func (s *Store) importSQLite(original string) (count int, err error) {
	file, err := s.copySQLite(original)
	if err != nil {
		return 0, err
	}
	defer file.remove()
	for _, table := range sqliteTables {
		taken, err := s.importTable(file, table)
		count += taken
		if err != nil {
			return count, err
		}
	}
	return count, nil
}

func (s *Store) importTable(file *sqliteCopy, table sqliteTable) (count int, err error) {
	from, err := file.origin(table)
	if err != nil {
		return 0, err
	}
	var before, reached importMark
	err = view(s.db, func(t tables) error {
		before = t.importMark(table)
		before.rowid = min(before.rowid, t.lastFrom(table, from))
		return nil
	})
	if err != nil {
		return 0, err
	}
	var batch []row
	var size int64
	commit := func() error {
		err := update(s.db, func(t tables) error {
			for _, r := range batch {
				t.insertImported(r)
			}
			t.raiseImportMark(table, from, reached)
			return nil
		})
		count, batch, size = count+len(batch), nil, 0
		return errors.Join(err, s.lifetime.Err())
	}
	err = file.scan(table, func(rowid uint64, r row) error {
		at := importMark{rowid, asID(r.Time * 1e6)}
		reached = importMark{rowid, max(reached.micros, at.micros)}
		if before.covers(at) {
			return nil
		}
		batch, size = append(batch, r), size+batchCost(r)
		if size < batchBytes {
			return nil
		}
		return commit()
	})
	if len(batch) > 0 { // after an error too: the rows before it are good
		err = errors.Join(err, commit())
	}
	if err != nil {
		return count, err
	}
	lastID, err := file.lastID(table)
	if err != nil {
		return count, err
	}
	return count, update(s.db, func(t tables) error {
		t.raiseImportMark(table, from, reached)
		if table.kind != messageRow {
			t.raise(string(table.kind), lastID)
		}
		return nil
	})
}

// hasAction reports whether an agent has recorded the same action with both daemons.
func (t tables) hasAction(entry row) bool {
	return slices.ContainsFunc(t.actions(entry.Agent, entry.ActionID), func(present row) bool {
		return present.Digest == textDigest(entry)
	})
}

// insertImported keeps a row's id if that is still free. It is not when both daemons have given it out,
// or when GAIA gave two messages one seq.
func (t tables) insertImported(r row) {
	if r.Kind == auditRow && t.hasAction(r) {
		return
	}
	if r.Kind != sessionRow && r.Kind != messageRow {
		r.ID = max(r.ID, t.nextID(r.Kind))
		if r.Kind == auditRow {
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
		session = row{Kind: sessionRow, Agent: r.Agent, Time: r.Time, Session: r.Session}
		t.insert(session)
	}
	if r.Kind == messageRow {
		r.ID = max(r.ID, session.ID)
		t.insertMessage(session, r)
	}
}
