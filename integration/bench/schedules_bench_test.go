package bench

import (
	"context"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"gaiad/integration/internal/harness"
	"gaiad/internal/testkit"
)

// BenchmarkIdleWithSchedules watches a daemon with nothing due, for a second an iteration.
func BenchmarkIdleWithSchedules(b *testing.B) {
	for _, count := range []int{0, 10_000} {
		b.Run(strconv.Itoa(count), func(b *testing.B) {
			s := harness.NewScratchOf(b, harness.ReleaseProgram(b))
			var text strings.Builder
			for i := range count {
				fmt.Fprintf(&text, "[schedules.s%d]\ncron = \"%d %d 29 2 *\"\nprompt = \"Suggest a tea.\"\n", i, i%60, i%24)
			}
			testkit.WriteFile(b, filepath.Join(s.Paths.Root, "schedules.toml"), text.String())
			began := time.Now()
			daemon := s.Process(s.Start().PID)
			testkit.Eventually(b, "every schedule is pending", func() bool {
				status, err := s.Client().Status(context.Background())
				return err == nil && status.Clock.PendingJobs == count
			})
			ready := time.Since(began)
			time.Sleep(10 * time.Second) // for it to give back the memory of its start
			before, err := daemon.CPUTime()
			testkit.Check(b, err)
			for b.Loop() {
				time.Sleep(time.Second)
			}
			after, err := daemon.CPUTime()
			testkit.Check(b, err)
			memory, err := daemon.Memory()
			testkit.Check(b, err)
			b.ReportMetric(100*(after-before).Seconds()/b.Elapsed().Seconds(), "%CPU")
			b.ReportMetric(float64(memory)/(1<<20), "MiB")
			b.ReportMetric(ready.Seconds(), "s-to-load")
		})
	}
}
