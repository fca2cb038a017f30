package sidecars

import (
	"io"
	"path/filepath"
	"testing"

	"gaiad/internal/events"
	"gaiad/internal/testkit"
)

func ledgerOf(t *testing.T, content string) *pidFile {
	path := testkit.WriteFile(t, filepath.Join(t.TempDir(), pidFileName), content)
	return &pidFile{path: path, events: events.NewJournal(io.Discard)}
}

func TestLedgerFormat1(t *testing.T) {
	entries, err := ledgerOf(t, testkit.ReadFile(t, "testdata/sidecars-1.json")).read()
	testkit.Check(t, err)
	testkit.Equal(t, "entries", len(entries), 2)
	testkit.Equal(t, "ours", *entries[0].Ours, pidProof{1, "boot/1234", "mark", "/tmp/gaia-echo-secret-x/launch-secret"})
	testkit.Equal(t, "GAIA's own", entries[1].Ours == nil && entries[1].Port == 40312, true)
}

// FuzzLedger shows that no content keeps the ledger from working. It reaps nothing, as the pids are made up.
func FuzzLedger(f *testing.F) {
	f.Add(testkit.ReadFile(f, "testdata/sidecars-1.json"))
	f.Add(`[null, {"pid": "x"}]`)
	f.Fuzz(func(t *testing.T, content string) {
		l := ledgerOf(t, content)
		l.add(pidEntry{AgentID: "new"})
		entries, err := l.read()
		testkit.Check(t, err)
		testkit.Equal(t, "the last entry", entries[len(entries)-1].AgentID, "new")
	})
}
