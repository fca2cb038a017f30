package custody

import (
	"context"
	"database/sql"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gaiad/client"
	"gaiad/internal/testkit"
)

func TestSQLiteIsImportedOnceAndResumes(t *testing.T) {
	s := newStore(t)
	copyFixtures(t, s.paths.Host, "custody.db", "custody.db-wal")
	var stop context.CancelFunc
	s.lifetime, stop = context.WithCancel(t.Context())
	stop() // so each start commits one batch, and is interrupted
	for range 3 {
		wantStatus(t, s.ready(), 503, "stopping")
	}
	s = storeIn(t, s.paths.Host)
	export := exported(s)
	testkit.Equal(t, "rows", strings.Count(export, "\n")-2, 61+1+3+2+1)
	testkit.Contains(t, export,
		`"agent":"gaia","id":2,"time":1700000001.25,"scope":"user","content":"ééééééé"}`,
		`"agent":"email","id":70000,"time":1700000200.125,"scope":"user","content":"only in the log"}`,
		`"id":2,"time":1700000202,"session":"trip","role":"user","content":"the same seq again"}`,
		`"id":3,"time":-5,"action_id":"a1","action":"send","content":"to Kim"`)
	testkit.Equal(t, "the chunk", got(s.Query("gaia", "ZEBRAS", 4))[0].ID, 5)
	testkit.Equal(t, "the next id", got(s.Remember("gaia", "agent", "new")), 70006)
	got(s.Forget(t.Context(), client.ForgetRequest{All: true}))
	s.Close()
	testkit.Equal(t, "agents after a restart", len(got(storeIn(t, s.paths.Host).Verify(t.Context())).Agents), 0)
	for _, name := range []string{"custody.db", "custody.db-wal"} {
		testkit.Equal(t, name, testkit.ReadFile(t, s.paths.InHost(name)) == testkit.ReadFile(t, "testdata/"+name), true)
	}
}

func TestAnUnreadableSQLiteFileIsReportedAndImportedLater(t *testing.T) {
	s := newStore(t)
	testkit.WriteFile(t, s.paths.InHost(sqliteName), "junk")
	got(s.CreateSession("email", "trip"))
	testkit.Contains(t, got(s.Summary()).Warning, "not a database")
	s.Close()
	copyFixtures(t, s.paths.Host, "custody.db", "custody.db-wal")
	testkit.Equal(t, "messages", len(got(storeIn(t, s.paths.Host).Transcript("gaia", "trip~gaia", Page{})).Rows), 3)
}

// runGAIA stops s, writes as GAIA's daemon does, and returns the next gaiad's store.
func runGAIA(t *testing.T, s *Store, statements string) *Store {
	s.Close()
	db := got(sql.Open("sqlite", "file:"+url.PathEscape(s.paths.InHost(sqliteName))))
	got(db.Exec(statements))
	testkit.Check(t, db.Close())
	return storeIn(t, s.paths.Host)
}

func wantOccurrences(t *testing.T, s *Store, want map[string]int) {
	t.Helper()
	export := exported(s)
	for text, count := range want {
		testkit.Equal(t, "rows with "+text, strings.Count(export, text), count)
	}
	got(s.Verify(t.Context()))
	testkit.Equal(t, "temp files", len(s.filesWithPrefix(tempPrefix)), 0)
}

func forgetText(t *testing.T, s *Store, text string) {
	got(s.Forget(t.Context(), client.ForgetRequest{RowFilter: client.RowFilter{Text: text}}))
}

func TestSQLiteAfterSwitchingBackAndForth(t *testing.T) {
	const secondPeriod = `
		INSERT INTO memory VALUES (NULL, 'gaia', 'user', 'second memory', 1800000000);
		INSERT INTO sessions VALUES ('second session', 'email', 1800000001);
		INSERT INTO session_messages VALUES (NULL, 'trip', 2, 'user', 'second message', 1800000002);
		INSERT INTO audit VALUES (NULL, 'email', 'a3', 'send', 'second action', 5);
		INSERT INTO audit VALUES (NULL, 'email', 'a4', 'send', 'told to both', 1800000003);
		INSERT INTO rag_chunks VALUES (NULL, 'gaia', 'second chunk', NULL, 1800000004)`
	newHome := func(t *testing.T) *Store {
		s := storeIn(t, filepath.Join(t.TempDir(), "a 100% #é"))
		copyFixtures(t, s.paths.Host, "custody.db", "custody.db-wal")
		return s
	}
	for name, firstImport := range map[string]func(*testing.T, *Store){
		"new rows come once, and forgotten ones do not": func(t *testing.T, s *Store) { forgetText(t, s, "é") },
		"so too in a store whose import has no times": func(t *testing.T, s *Store) { // it has forgotten the same rows
			testkit.WriteFile(t, s.path, testkit.ReadFile(t, "testdata/format1-imported.db"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newHome(t)
			firstImport(t, s)
			s = runGAIA(t, s, "INSERT INTO memory VALUES (NULL, 'gaia', 'user', 'early', 1750000000)")
			got(s.Remember("gaia", "agent", "kept by gaiad"))
			got(s.Append("gaia", "trip", client.Message{Role: "user", Content: "kept by gaiad"}))
			got(s.Audit("email", Action{ID: "a4", Action: "send", Summary: "told to both"}))
			want := map[string]int{"second ": 5, "early": 1, "kept by gaiad": 2, "told to both": 1, "only in the log": 1, "Oslo": 1, "é": 0}
			s = runGAIA(t, s, secondPeriod)
			wantOccurrences(t, s, want)
			wantOccurrences(t, runGAIA(t, s, "VACUUM"), want)
		})
	}
	t.Run("a database that was begun again is imported", func(t *testing.T) {
		s := newHome(t)
		must(s.ready())
		s = runGAIA(t, s, `DELETE FROM memory; INSERT INTO memory VALUES (1, 'gaia', 'user', 'afresh', 1800000000)`)
		wantOccurrences(t, s, map[string]int{"afresh": 1})
		s = runGAIA(t, s, `INSERT INTO memory VALUES (2, 'gaia', 'user', 'afresh', 1800000001)`)
		wantOccurrences(t, s, map[string]int{"afresh": 2, "only in the log": 1})
	})
	t.Run("even if its rows are no newer", func(t *testing.T) {
		s := newHome(t)
		must(s.ready())
		s = runGAIA(t, s, `DELETE FROM memory; INSERT INTO memory VALUES (1, 'gaia', 'user', 'afresh', 1600000000)`)
		wantOccurrences(t, s, map[string]int{"afresh": 1})
		s = runGAIA(t, s, `INSERT INTO memory VALUES (2, 'gaia', 'user', 'afresh', 1600000001)`)
		wantOccurrences(t, s, map[string]int{"afresh": 2, "only in the log": 1})
		wantOccurrences(t, runGAIA(t, s, `DELETE FROM memory WHERE id = 1`), map[string]int{"afresh": 2})
	})
	t.Run("no restore brings a forgotten row back", func(t *testing.T) {
		s := newHome(t)
		backup, export := got(s.BackUp(t.Context())), exported(s)
		s = runGAIA(t, s, secondPeriod)
		forgetText(t, s, "second memory")
		got(s.Replace(t.Context(), strings.NewReader(export)))
		wantOccurrences(t, s, map[string]int{"second memory": 0})
		s.Close()
		testkit.Check(t, os.Truncate(s.path, 9000))
		s = storeIn(t, s.paths.Host)
		got(s.Restore(t.Context(), backup.Name))
		wantOccurrences(t, s, map[string]int{"second memory": 0, "Oslo": 1})
	})
	t.Run("values of the wrong type are kept", func(t *testing.T) {
		s := runGAIA(t, newHome(t), `INSERT INTO memory VALUES (NULL, '', 'user', x'41ff0042', 9e999), (NULL, 'gaia', 'user', 'undated', 'soon')`)
		wantOccurrences(t, s, map[string]int{`"gaiad.unknown"`: 1, "A\uFFFD\\u0000B": 1, "undated": 1})
	})
}
