package custody

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	bolt "go.etcd.io/bbolt"

	"gaiad/client"
	"gaiad/internal/boltdb"
	"gaiad/internal/events"
	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/safefile"
	"gaiad/internal/testkit"
)

func newStore(t testing.TB) *Store { return storeIn(t, t.TempDir()) }

func storeIn(t testing.TB, host string) *Store {
	s := New(context.Background(), home.Paths{Host: host}, events.NewJournal(io.Discard))
	t.Cleanup(s.Close)
	return s
}

// got is the value of a call that must succeed.
func got[T any](value T, err error) T {
	must(err)
	return value
}

func failure[T any](_ T, err error) error { return err }

func wantStatus(t *testing.T, err error, status int, parts ...string) {
	t.Helper()
	testkit.ErrorContains(t, err, parts...)
	testkit.Equal(t, err.Error(), fault.Status(err), status)
}

func exported(s *Store) string {
	export := got(s.Export(context.Background(), ""))
	defer export.Close()
	return string(got(io.ReadAll(export)))
}

// fillSample puts the word "walrus" in a row of each kind, beside rows that lack it.
func fillSample(s *Store) *Store {
	for _, text := range []string{"an ÉCOLE <b>", "a Walrus secret", "100% plain\n"} {
		got(s.Remember("gaia", "user", text))
		session := got(s.CreateSession("gaia", "about "+text))
		got(s.Append("gaia", session, client.Message{Role: "user", Content: "hello"}))
		got(s.AddChunks(context.Background(), "email", "notes.txt", []string{text}, false))
		got(s.Audit("email", Action{ID: "id " + text, Action: "send", Summary: text}))
	}
	return s
}

func copyFixtures(t *testing.T, host string, names ...string) {
	for _, name := range names {
		testkit.WriteFile(t, filepath.Join(host, name), testkit.ReadFile(t, filepath.Join("testdata", name)))
	}
}

// The fixtures of format 1 must never be made again: every later release has to read these.
func TestFormat1StillOpens(t *testing.T) {
	s, export := newStore(t), testkit.ReadFile(t, "testdata/format1.jsonl")
	testkit.WriteFile(t, s.path, testkit.ReadFile(t, "testdata/format1.db"))
	testkit.Check(t, VerifyFile(t.Context(), s.paths))
	testkit.Equal(t, "the export", exported(s), export)
	testkit.Equal(t, "hits", len(got(s.Query("email", "école", 4))), 1)
	testkit.Equal(t, "the next id", got(s.Remember("gaia", "agent", "more")), 4)
	testkit.Equal(t, "rows", got(newStore(t).Import(t.Context(), strings.NewReader(export))).Added, 15)
}

func TestSearchIgnoresCaseInEveryScriptAndHasNoWildcards(t *testing.T) {
	s := newStore(t)
	cases := map[string]string{
		"école": "ÉCOLE", "ΟΔΟΣ": "οδος", "straße": "STRASSE", "москва": "МОСКВА", "istanbul": "İSTANBUL",
		"cafe\u0301": "CAFÉ", "%": "5%", "a_b": "A_B", "東京": "私は東京に住む",
	}
	for _, text := range cases {
		got(s.Remember("gaia", "agent", text))
		got(s.AddChunks(context.Background(), "gaia", "s", []string{text, "axb"}, false))
	}
	got(s.Remember("gaia", "agent", "axb"))
	for query, text := range cases {
		rows, hits := got(s.Recall("gaia", nil, query, Page{})).Rows, got(s.Query("gaia", query, 4))
		if len(rows) != 1 || rows[0].Content != text || len(hits) != 1 || hits[0].Content != text {
			t.Errorf("%q found %v and %v", query, rows, hits)
		}
	}
}

func TestQueryFindsSubstrings(t *testing.T) {
	s := newStore(t)
	got(s.AddChunks(context.Background(), "gaia", "s", []string{"a mutex", "mutexes guard data", "an RWMutex", "channels"}, false))
	got(s.AddChunks(context.Background(), "email", "s", []string{"mutexes of another agent"}, false))
	found := func(query string, k int) string {
		var ids []uint64
		for _, hit := range got(s.Query("gaia", query, k)) {
			ids = append(ids, hit.ID)
		}
		return fmt.Sprint(ids)
	}
	t.Run("after whole words, the newest first", func(t *testing.T) {
		testkit.Equal(t, "all", found("mutex", 4), "[1 3 2]")
		testkit.Equal(t, "up to k", found("mutex", 2), "[1 3]")
	})
	t.Run("across words", func(t *testing.T) {
		testkit.Equal(t, "two", found("TEXES gua", 4), "[2]")
		testkit.Equal(t, "three", found("xes guard da", 4), "[2]")
	})
	t.Run("in old chunks only if no whole word matches", func(t *testing.T) {
		got(s.AddChunks(context.Background(), "gaia", "s", []string{strings.Repeat(" ", maxExtraScan)}, false))
		testkit.Equal(t, "with a whole word", found("mutex", 4), "[1]")
		testkit.Equal(t, "without", found("utex", 4), "[3 2 1]")
	})
}

func TestLimits(t *testing.T) {
	s, item := newStore(t), strings.Repeat("x", MaxItem)
	wantStatus(t, failure(s.Remember("gaia", "agent", item+"x")), 413, "1.0 MiB")
	got(s.Remember("gaia", "agent", item))
	testkit.Check(t, s.write(func(t tables) error { // as if it had 254 more
		total := t.usage("gaia")
		total.Bytes *= 255
		t.setUsage("gaia", total)
		return nil
	}))
	wantStatus(t, failure(s.Remember("gaia", "agent", item)), 413, "256 MiB", "forget --agent gaia")
	testkit.Equal(t, "another agent's id", got(s.Remember("email", "agent", item)), 2)
	testkit.Check(t, s.DeleteMemory("gaia", 1))
	got(s.Remember("gaia", "agent", item))
}

func TestWaitingWritersShareACommitAndARefusalDoesNotFailTheRest(t *testing.T) {
	s := newStore(t)
	commits := func() (id int) {
		must(s.view(func(t tables) error { id = t.rows.bucket.Tx().ID(); return nil }))
		return id
	}
	before, release := commits(), s.lockWrites()
	var writers sync.WaitGroup
	for i := range 16 {
		writers.Go(func() { _, _ = s.Audit("gaia", Action{ID: fmt.Sprint(i / 2), Action: "twice"}) })
	}
	testkit.Eventually(t, "all are waiting", func() bool { s.queueMu.Lock(); defer s.queueMu.Unlock(); return len(s.queue) == 16 })
	release()
	writers.Wait()
	testkit.Equal(t, "commits", commits()-before, 1)
	testkit.Equal(t, "entries", got(s.Verify(t.Context())).Agents[0].Rows[client.AuditRow], 8)
}

func TestALoneWriterNeverWaitsAndBackupsFollowChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, began := newStore(t), time.Now()
		backupsAfter := func(wait time.Duration) int { time.Sleep(wait); synctest.Wait(); return len(s.Backups()) }
		got(s.Remember("gaia", "agent", "first"))
		testkit.Equal(t, "the wait", time.Since(began), 0)
		testkit.Equal(t, "after 9 s", backupsAfter(9*time.Second), 0)
		testkit.Equal(t, "after 10 s", backupsAfter(time.Second), 1)
		got(s.Remember("gaia", "agent", "second"))
		testkit.Equal(t, "within the hour", backupsAfter(59*time.Minute), 1)
		testkit.Equal(t, "after the hour", backupsAfter(time.Minute), 2)
		testkit.Equal(t, "after an idle day", backupsAfter(24*time.Hour), 2)
		got(s.BackUp(t.Context()))
		for range 5 {
			got(s.Remember("gaia", "agent", "more"))
			backupsAfter(2 * time.Hour)
		}
		testkit.Equal(t, "automatic ones and the manual one", len(s.Backups()), backupsKept+1)
	})
}

func TestForgetLeavesTheTextInNoFile(t *testing.T) {
	s := fillSample(newStore(t))
	deleted := got(s.Remember("gaia", "agent", "a deleted walrus"))
	got(s.BackUp(t.Context()))
	testkit.Check(t, s.DeleteMemory("gaia", deleted))
	for _, name := range []string{"damaged-1.db", "backup-torn.jsonl", "tmp-left"} {
		testkit.WriteFile(t, s.folderPath(name), "walrus")
	}
	unfinished := testkit.WriteFile(t, s.paths.InHost("."+storeName+".ABCDEFGH.tmp"), "walrus")
	head := got(s.Summary()).Agents[0].AuditHash
	for _, dry := range []bool{true, false} {
		report := got(s.Forget(t.Context(), client.ForgetRequest{RowFilter: client.RowFilter{Text: "WALRUS"}, DryRun: dry}))
		testkit.Equal(t, "the report", fmt.Sprint(report.Rows, report.BackupRows, len(report.Unreadable)), "5 6 3")
	}
	testkit.Equal(t, "an unfinished copy", safefile.Exists(unfinished), false)
	for _, path := range append(s.filesWithPrefix(""), s.path) {
		testkit.Equal(t, path, strings.Contains(strings.ToLower(testkit.ReadFile(t, path)), "walrus"), false)
	}
	testkit.Equal(t, "the end of the chain", got(s.Verify(t.Context())).Agents[0].AuditHash, head)
	testkit.Equal(t, "rows in the backup", got(s.Restore(t.Context(), "")).Rows, 11)
	wantStatus(t, failure(s.Forget(t.Context(), client.ForgetRequest{})), 400, "say what")
	got(s.Forget(t.Context(), client.ForgetRequest{All: true}))
	testkit.Equal(t, "agents", len(got(s.Verify(t.Context())).Agents), 0)
	testkit.Equal(t, "the next id", got(s.Remember("gaia", "agent", "new")), deleted+1)
}

func TestVerifyFindsAnEditOrAGapInTheAuditLog(t *testing.T) {
	for want, tamper := range map[string]func(tables, row){
		"entry 3 of email has been edited": func(t tables, r row) { r.Content = "other"; t.rows.put(rowKey(r), encodeRow(r)) },
		"breaks at entry 3":                func(t tables, r row) { r.ID = 2; t.rows.delete(rowKey(r)) },
		"ends at entry 2":                  func(t tables, r row) { t.remove(r) },
	} {
		s := fillSample(newStore(t))
		testkit.Check(t, s.write(func(t tables) error {
			last, _ := t.row(kindKey("email", auditRow, number(3)))
			tamper(t, last)
			return nil
		}))
		wantStatus(t, failure(s.Verify(t.Context())), 503, want)
	}
}

func TestAChangedByteIsDamageAndTheLastIntactBackupComesBack(t *testing.T) {
	s := fillSample(newStore(t))
	before := exported(s)
	got(s.BackUp(t.Context()))
	s.Close()
	testkit.Check(t, os.Truncate(s.Backups()[0].Path, 500))
	damaged := strings.ReplaceAll(testkit.ReadFile(t, s.path), "Walrus", "Wolrus")
	testkit.WriteFile(t, s.path, damaged)
	wantStatus(t, VerifyFile(t.Context(), s.paths), 503, "checksum")
	s = storeIn(t, s.paths.Host)
	wantStatus(t, failure(s.Recall("gaia", nil, "", Page{})), 503, s.path, "memory 2 of gaia", "gaiad custody restore")
	wantStatus(t, failure(s.Remember("gaia", "agent", "more")), 503, s.path)
	restored := got(s.Restore(t.Context(), ""))
	testkit.Equal(t, "the damaged file is kept", testkit.ReadFile(t, restored.Kept) == damaged, true)
	testkit.Equal(t, "the export", exported(s), before)
}

func TestANewerStoreIsLeftAlone(t *testing.T) {
	s := newStore(t)
	db := got(boltdb.Open(s.path, format+1))
	testkit.Check(t, errors.Join(db.Update(func(*bolt.Tx) error { return nil }), db.Close()))
	before := testkit.ReadFile(t, s.path)
	wantStatus(t, failure(s.Remember("gaia", "agent", "x")), 503, s.path, "newer gaiad")
	wantStatus(t, failure(s.Replace(t.Context(), strings.NewReader(exported(newStore(t))))), 503, "newer gaiad")
	testkit.Equal(t, "unchanged", testkit.ReadFile(t, s.path) == before, true)
}

func TestABadImportChangesNothing(t *testing.T) {
	export, s := exported(fillSample(newStore(t))), newStore(t)
	before, lines := exported(s), strings.SplitAfter(export, "\n")
	for want, text := range map[string]string{
		"not a custody export": "",
		"newer gaiad":          strings.Replace(export, `"format":1`, `"format":2`, 1),
		"cut short":            strings.Join(lines[:9], ""),
		"line 2: this is not":  export[:len(lines[0])+20],
		"checksum":             strings.Replace(export, "hello", "hullo", 1),
		"breaks at entry 3":    strings.Replace(export, lines[2], "", 1),
		"more after the end":   export + export,
	} {
		wantStatus(t, failure(s.Import(t.Context(), strings.NewReader(text))), 422, want)
	}
	testkit.Equal(t, "the store", exported(s), before)
	notepad := "\xef\xbb\xbf" + strings.ReplaceAll(export, "\n", "\r\n")
	testkit.Equal(t, "added", got(s.Import(t.Context(), strings.NewReader(notepad))).Added, 15)
	testkit.Equal(t, "again", got(s.Import(t.Context(), strings.NewReader(export))), client.Imported{Present: 15})
	other := newStore(t)
	got(other.Remember("gaia", "agent", "its own first"))
	wantStatus(t, failure(other.Import(t.Context(), strings.NewReader(export))), 409, "memory 1 of gaia")
}

func TestALongConversationKeepsItsLatestWholeExchanges(t *testing.T) {
	s := newStore(t)
	for _, question := range []string{"1", "2", "3"} {
		must(s.AddToConversation("c", []client.Message{{Role: "user", Content: question}, {Role: "assistant", Content: strings.Repeat("x", 30_000)}}))
	}
	latest := got(s.Conversation("c"))
	testkit.Equal(t, "the context", fmt.Sprintf("%d %s %t", len(latest.Messages), latest.Messages[0].Content, latest.Partial), "4 2 true")
}

// FuzzExport requires that a row which is read from an export survives being stored and written again.
func FuzzExport(f *testing.F) {
	f.Add(testkit.ReadFile(f, "testdata/format1.jsonl"))
	f.Fuzz(func(t *testing.T, export string) {
		in, err := newExportReader(strings.NewReader(export))
		for err == nil {
			var r, again row
			r, err = in.next()
			if err == nil {
				countTerms(r.Content)
				testkit.Check(t, json.Unmarshal(got(json.Marshal(decodeRow(rowKey(r), encodeRow(r)))), &again))
				testkit.Equal(t, "the row", again, r)
			}
		}
	})
}

func TestALongConversationsStartChangesSeldom(t *testing.T) {
	s := newStore(t)
	first, changes := "", 0
	for turn := range 120 {
		answer := client.Message{Role: "assistant", Content: strings.Repeat("x", 2000)}
		must(s.AddToConversation("c", []client.Message{{Role: "user", Content: fmt.Sprint(turn)}, answer}))
		latest := got(s.Conversation("c")).Messages
		if latest[0].Content != first {
			first, changes = latest[0].Content, changes+1
		}
		testkit.Equal(t, "about half of the context is used", len(latest) >= min(2*turn, 28), true)
	}
	if changes > 15 {
		t.Errorf("the start changed in %d of 120 turns", changes)
	}
}
