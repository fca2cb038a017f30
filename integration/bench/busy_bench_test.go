package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gaiad/integration/internal/harness"
	"gaiad/internal/testkit"
)

// benchBusyRelay measures the slowest tokens while the daemon does heavy work for someone else.
func benchBusyRelay(b *testing.B) {
	s := harness.NewScratchOf(b, harness.ReleaseProgram(b))
	gaia, large := s.InstallAgent("gaia"), s.InstallAgent("email")
	testkit.Check(b, os.Truncate(large.Executable, 200e6))
	large.WriteSentinel("1.0.0")
	export := testkit.WriteFile(b, filepath.Join(s.Dir, "export.jsonl"), exportOf(200_000))
	record := s.Start()
	gaia.Ensure()

	during := func(name string, work func()) []any {
		done := make(chan struct{})
		go func() {
			defer close(done)
			work()
		}()
		for delays := (samples{}); ; {
			delays = append(delays, tokenDelays(b, contender{record.Port, record.Token})...)
			select {
			case <-done:
				return []any{name, len(delays), fmt.Sprintf("%.0f", delays.median()), fmt.Sprintf("%.0f", delays.quantile(0.99))}
			default:
			}
		}
	}
	printRows([]any{"token delay during", "tokens", "median µs", "99th percentile µs"},
		during("an import of 200,000 rows", func() { s.Must("custody", "import", export) }),
		during("ten starts of a 200 MB agent", func() {
			for range 10 {
				s.Must("start-agent", "email")
				s.Must("stop-agent", "email")
			}
		}))
}

func exportOf(rows int) string {
	var export strings.Builder
	fmt.Fprintf(&export, `{"kind":"custody","format":1,"counters":{"memory":%d}}`+"\n", rows)
	for id := 1; id <= rows; id++ {
		fmt.Fprintf(&export, `{"kind":"memory","agent":"gaia","id":%d,"time":1798170000.25,"scope":"agent","content":"note number %[1]d"}`+"\n", id)
	}
	return export.String() + `{"kind":"end"}` + "\n"
}
