package custody

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"runtime/debug"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"gaiad/client"
)

func BenchmarkWriters(b *testing.B) {
	for _, writers := range []int{1, 16} {
		b.Run(strconv.Itoa(writers), func(b *testing.B) {
			s := newStore(b)
			must(s.ready())
			var started atomic.Int64
			var group sync.WaitGroup
			b.ResetTimer()
			for range writers {
				group.Go(func() {
					for started.Add(1) <= int64(b.N) {
						got(s.Remember("gaia", "agent", "prefers metric units"))
					}
				})
			}
			group.Wait()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "writes/s")
		})
	}
}

// BenchmarkGrowth has that many memories and as many chunks, of which ten mention a zebra.
func BenchmarkGrowth(b *testing.B) {
	for _, size := range []int{10_000, 100_000} {
		s := newStore(b)
		s.backups.stopped = true
		fillChunks(s, size)
		run := func(name string, work func()) {
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				for b.Loop() {
					work()
				}
				debug.FreeOSMemory()
				reportResident(b)
			})
		}
		run("page", func() { got(s.Recall("gaia", nil, "", Page{})) })
		run("query", func() { got(s.Query("gaia", "the zebra", 4)) })
		run("append", func() { got(s.Remember("gaia", "agent", "prefers metric units")) })
		s.Close()
	}
}

func fillChunks(s *Store, size int) {
	random := rand.New(rand.NewPCG(1, 1))
	for start := 0; start < size; start += 2000 {
		must(s.write(func(t tables) error {
			for i := start; i < start+2000; i++ {
				text := "the"
				for range 5 {
					text += fmt.Sprint(" word", random.IntN(1000))
				}
				if i%(size/10) == 0 {
					text += " zebra"
				}
				t.insert(row{Kind: client.MemoryRow, Agent: "gaia", ID: uint64(i + 1), Scope: "agent", Content: text})
				t.insert(row{Kind: client.ChunkRow, Agent: "gaia", ID: uint64(i + 1), Source: "bench", Content: text})
			}
			return nil
		}))
	}
}

// reportResident reports nothing where there is no /proc.
func reportResident(b *testing.B) {
	status, _ := os.ReadFile("/proc/self/status")
	if found := regexp.MustCompile(`VmRSS:\s*(\d+)`).FindSubmatch(status); found != nil {
		b.ReportMetric(got(strconv.ParseFloat(string(found[1]), 64))/1024, "MiB-resident")
	}
}
