package store

import (
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"gaiad/internal/testkit"
)

func mustOpen(t *testing.T, path string) *Store {
	t.Helper()
	s, err := Open(path)
	testkit.Check(t, err)
	t.Cleanup(s.Close)
	return s
}

// The fixture was written by the first release, and must never be made again.
func TestFormat1StillOpens(t *testing.T) {
	file, err := os.Open("testdata/format1.db.gz")
	testkit.Check(t, err)
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	testkit.Check(t, err)
	raw, err := io.ReadAll(unzipped)
	testkit.Check(t, err)
	s := mustOpen(t, testkit.WriteFile(t, filepath.Join(t.TempDir(), "s.db"), string(raw)))

	at := time.Date(2027, 3, 1, 9, 0, 0, 0, time.UTC)
	testkit.Equal(t, "a state", s.States["tea"], State{
		Created: at, Options: Options{Agent: "email", Limit: time.Minute}, Through: at, Unsynced: Unsynced{1, 2, true, at}, LastRun: at, Failures: 3, LastError: "e",
	})
	once := s.States[""].Once
	testkit.Equal(t, "a one-time schedule", once.Prompt+once.Sink+once.SinkArgs["to"], "ptelegram42")
	testkit.Equal(t, "it is paused, and due", once.Paused && once.At.Equal(at), true)
	testkit.Equal(t, "the handover", s.Handover, Handover{at, at})
	testkit.Equal(t, "a run", s.Runs[0], Run{Size: 6, Attempts: 2, PartsSent: 1,
		ID: 1, Schedule: "tea", Due: at, StartedAt: at, DurationSeconds: 1.5, Outcome: OK, Missed: 4, Error: "e",
		Delivery: Pending, DeliveryError: "d", RetryAt: at,
	})
	output, err := s.Output(s.Runs[0])
	testkit.Check(t, err)
	testkit.Equal(t, "its output", output, "Oolong")

	stored := func() (raw string) {
		testkit.Check(t, s.db.View(func(tx *bolt.Tx) error {
			raw = string(tx.Bucket([]byte(runsBucket)).Get(idKey(1))) + string(tx.Bucket([]byte(statesBucket)).Get([]byte("/tea")))
			return nil
		}))
		return raw
	}
	before, run := stored(), s.Runs[0]
	run.Output = output
	testkit.Check(t, s.Save(Batch{Runs: []*Run{&run}, States: s.States}))
	testkit.Equal(t, "the bytes of a run and a state that are saved again", stored(), before)
}

func TestTheHistoryIsBoundedButKeepsWhatIsUndelivered(t *testing.T) {
	for _, c := range []struct{ runs, names, size, want int }{
		{150, 1, 1, maxRunsOfOne}, {MaxRuns + 50, 100, 0, MaxRuns}, {40, 1, 1 << 20, 32},
	} {
		path := filepath.Join(t.TempDir(), "s.db")
		s := mustOpen(t, path)
		runs := []*Run{{Schedule: "0", Output: "kept", Delivery: Pending}}
		for i := range c.runs {
			runs = append(runs, &Run{Schedule: strconv.Itoa(i % c.names), Output: strings.Repeat("x", c.size)})
		}
		testkit.Check(t, s.Save(Batch{Runs: runs}))
		s.Close()
		s = mustOpen(t, path)
		testkit.Equal(t, "runs kept", len(s.Runs), c.want+1)
		testkit.Equal(t, "the newest", s.Runs[c.want].ID, uint64(c.runs+1))
		for id, want := range map[uint64]string{1: "kept", 2: ""} {
			output, err := s.Output(Run{Size: 1, ID: id})
			testkit.Check(t, err)
			testkit.Equal(t, "an old output", output, want)
		}
	}
}
