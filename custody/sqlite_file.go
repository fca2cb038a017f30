package custody

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net/url"
	"os"
	"strings"

	_ "modernc.org/sqlite" // the driver

	"gaiad/internal/safefile"
)

// sqliteName is the store of GAIA's own daemon.
const sqliteName = "custody.db"

// sqliteTable is a table of GAIA's, with the SQL for a row's id, time, agent and further texts.
type sqliteTable struct {
	name     string
	kind     rowKind
	id, time string
	texts    []string
}

// sqliteTables has sessions before their messages.
var sqliteTables = []sqliteTable{
	{"memory", memoryRow, "id", "created_at", []string{"agent_id", "scope", "content"}},
	{"sessions", sessionRow, "0", "created_at", []string{"agent_id", "session_id"}},
	{"session_messages", messageRow, "seq", "created_at", []string{sessionOwner, "session_id", "role", "content"}},
	{"audit", auditRow, "seq", "ts", []string{"agent_id", "action_id", "action", "summary"}},
	{"rag_chunks", chunkRow, "id", "created_at", []string{"agent_id", "source", "content"}},
}

const sessionOwner = "(SELECT agent_id FROM sessions WHERE sessions.session_id = session_messages.session_id)"

// textFields are where a table's texts go.
func textFields(r *row) []*string {
	switch r.Kind {
	case memoryRow:
		return []*string{&r.Agent, &r.Scope, &r.Content}
	case sessionRow:
		return []*string{&r.Agent, &r.Session}
	case messageRow:
		return []*string{&r.Agent, &r.Session, &r.Role, &r.Content}
	case auditRow:
		return []*string{&r.Agent, &r.ActionID, &r.Action, &r.Content}
	}
	return []*string{&r.Agent, &r.Source, &r.Content}
}

// sqliteCopy is a temporary copy of GAIA's database. SQLite would write to the original as it applied the log.
type sqliteCopy struct {
	db   *sql.DB
	path string
}

func (s *Store) copySQLite(original string) (*sqliteCopy, error) {
	path, err := s.copyToTemp(original)
	if err != nil {
		return nil, err
	}
	log, err := s.copyToTemp(original + "-wal")
	if err == nil {
		err = safefile.Rename(log, path+"-wal")
	}
	file := &sqliteCopy{path: path}
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		file.db, err = sql.Open("sqlite", "file:"+url.PathEscape(path))
	}
	if err != nil {
		file.remove()
		return nil, err
	}
	return file, nil
}

func (f *sqliteCopy) remove() {
	if f.db != nil {
		_ = f.db.Close()
	}
	for _, suffix := range []string{"", "-wal", "-shm"} {
		_ = os.Remove(f.path + suffix) // what remains is removed with the other stale temporary files
	}
}

func (f *sqliteCopy) has(table string) (found bool, err error) {
	err = f.db.QueryRowContext(context.Background(), "SELECT count(*) > 0 FROM sqlite_master WHERE type = 'table' AND name = ?", table).
		Scan(&found)
	return found, err
}

// lastID is the last id that a table gave out, which can be above that of every row.
func (f *sqliteCopy) lastID(table sqliteTable) (uint64, error) {
	if found, err := f.has("sqlite_sequence"); !found {
		return 0, err
	}
	var last float64
	err := f.db.QueryRowContext(context.Background(), "SELECT total(seq) FROM sqlite_sequence WHERE name = ?", table.name).Scan(&last)
	return asID(last), err
}

// scan visits a table's rows in the order of their making.
func (f *sqliteCopy) scan(table sqliteTable, visit func(rowid uint64, r row) error) error {
	if found, err := f.has(table.name); !found {
		return err
	}
	columns := []string{"rowid", "ifnull(CAST(" + table.id + " AS REAL), 0)", "ifnull(CAST(" + table.time + " AS REAL), 0)"}
	for _, text := range table.texts {
		columns = append(columns, "ifnull(CAST("+text+" AS TEXT), '')")
	}
	query := fmt.Sprintf("SELECT %s FROM %s ORDER BY rowid", strings.Join(columns, ", "), table.name)
	rows, err := f.db.QueryContext(context.Background(), query) // visit decides when to stop
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		rowid, r, err := readSQLiteRow(rows, table.kind)
		if err == nil {
			err = visit(rowid, r)
		}
		if err != nil {
			return err
		}
	}
	return rows.Err()
}

// readSQLiteRow makes whatever SQLite's loose types have let in fit for an export.
func readSQLiteRow(rows *sql.Rows, kind rowKind) (uint64, row, error) {
	var rowid, id float64
	r := row{Kind: kind}
	columns := []any{&rowid, &id, &r.Time}
	for _, text := range textFields(&r) {
		columns = append(columns, text)
	}
	if err := rows.Scan(columns...); err != nil {
		return 0, r, err
	}
	for _, text := range textFields(&r) {
		*text = strings.ToValidUTF8(*text, "\uFFFD")
	}
	if math.IsInf(r.Time, 0) {
		r.Time = 0
	}
	if !validAgent(r.Agent) {
		r.Agent = "gaiad.unknown"
	}
	r.ID = asID(id)
	return asID(rowid), r, nil
}

func asID(number float64) uint64 {
	if number > 0 && number < maxID {
		return uint64(number)
	}
	return 0
}
