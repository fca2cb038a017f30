package custody

import (
	"fmt"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"time"

	"gaiad/client"
	"gaiad/internal/boltdb"
	"gaiad/internal/proc"
)

// Each benchmark reports ratios, and fails when one misses its target. Run them with -benchtime 1x.

// compare times two pieces of work in turn, so that what disturbs one disturbs the other. It returns
// the median time of each, and the median of the second's over the first's.
func compare(first, second func()) (firstTime, secondTime time.Duration, ratio float64) {
	const rounds = 15
	timed := func(work func()) time.Duration {
		start := time.Now()
		work()
		return time.Since(start)
	}
	var firsts, seconds []time.Duration
	var ratios []float64
	for i := range rounds {
		firsts, seconds = append(firsts, timed(first)), append(seconds, timed(second))
		ratios = append(ratios, float64(seconds[i])/float64(firsts[i]))
	}
	slices.Sort(firsts)
	slices.Sort(seconds)
	slices.Sort(ratios)
	return firsts[rounds/2], seconds[rounds/2], ratios[rounds/2]
}

func repeat(times int, work func()) func() {
	return func() {
		for range times {
			work()
		}
	}
}

func report(b *testing.B, met bool, format string, args ...any) {
	b.Helper()
	if met {
		b.Logf(format, args...)
	} else {
		b.Errorf("MISSED: "+format, args...)
	}
}

func benchStore(b *testing.B) *Store {
	s := newStore(b)
	s.backups.stopped = true
	must(s.ready())
	return s
}

const benchMemory = "prefers metric units"

func BenchmarkWriters(b *testing.B) {
	const writers, writes = 16, 320
	s := benchStore(b)
	remember := func() { got(s.Remember("gaia", "agent", benchMemory)) }
	rate := func(took time.Duration) float64 { return writes / took.Seconds() }

	crowd, lone, gain := compare(func() {
		var group sync.WaitGroup
		for range writers {
			group.Go(repeat(writes/writers, remember))
		}
		group.Wait()
	}, repeat(writes, remember))
	report(b, gain >= 4, "1 writer %.0f/s, 16 writers %.0f/s: %.1f times (at least 4)", rate(lone), rate(crowd), gain)

	ungrouped := func() {
		must(s.use(func(db *boltdb.DB) error {
			return update(db, func(t tables) error {
				t.insert(row{Kind: memoryRow, Agent: "gaia", ID: t.nextID(memoryRow), Scope: "agent", Content: benchMemory})
				return nil
			})
		}))
	}
	bare, lone, cost := compare(repeat(writes, ungrouped), repeat(writes, remember))
	report(b, cost < 1.25, "a bare commit %v, a lone write %v: %.2f times (under 1.25)", bare/writes, lone/writes, cost)
}

func BenchmarkGrowth(b *testing.B) {
	const times = 100
	works := []struct {
		name  string
		limit float64
		do    func(*Store)
	}{
		{"an append", 1.5, func(s *Store) { got(s.Remember("gaia", "agent", benchMemory)) }},
		{"a page read", 1.5, func(s *Store) { _ = got(s.Recall("gaia", nil, "", Page{})).Rows[defaultPage-1] }},
		{"a selective query", 3, func(s *Store) { _ = got(s.Query("gaia", "the zebra", 4))[3] }},
	}
	// The search reads every row, so a store that kept what it had read would show here.
	residentAfterUse := func(s *Store) float64 {
		for _, work := range works {
			repeat(times, func() { work.do(s) })()
		}
		got(s.Rows(client.RowFilter{Text: "in no row"}, Page{}))
		debug.FreeOSMemory()
		return float64(got(proc.Process{PID: os.Getpid()}.Memory())) / (1 << 20)
	}
	small := fill(benchStore(b), 10_000)
	before := residentAfterUse(small)
	large := fill(benchStore(b), 100_000)
	after := residentAfterUse(large)
	report(b, after-before < 4, "resident memory %.1f MiB, then %.1f MiB with a file of %d MiB: %+.1f MiB (under 4)",
		before, after, got(os.Stat(large.path)).Size()>>20, after-before)

	for _, work := range works {
		few, many, growth := compare(repeat(times, func() { work.do(small) }), repeat(times, func() { work.do(large) }))
		report(b, growth < work.limit, "%s %v at 10,000 rows, %v at 100,000: %.2f times (under %g)", work.name, few/times, many/times, growth, work.limit)
	}
}

// fill adds that many memories and as many chunks. All have the word "the", and ten the word "zebra".
func fill(s *Store, size int) *Store {
	const batch = 2000
	random := rand.New(rand.NewPCG(1, 1))
	word := func() string { return fmt.Sprint(" word", random.IntN(1000)) }
	for start := 0; start < size; start += batch {
		must(s.write(func(t tables) error {
			for i := start; i < start+batch; i++ {
				text := "the" + word() + word() + word() + word() + word()
				if i%(size/10) == 0 {
					text += " zebra"
				}
				t.insert(row{Kind: memoryRow, Agent: "gaia", ID: uint64(i + 1), Scope: "agent", Content: text})
				t.insert(row{Kind: chunkRow, Agent: "gaia", ID: uint64(i + 1), Source: "bench", Content: text})
			}
			return nil
		}))
	}
	return s
}
