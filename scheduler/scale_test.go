package scheduler

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"gaiad/client"
	"gaiad/internal/proc"
	"gaiad/internal/testkit"
	"gaiad/internal/textfile"
	"gaiad/scheduler/internal/schedfile"
)

const tableEntry = "[schedules.s%d]\ncron = '0 9 1 1 *'\nprompt = 'Suggest a tea.'\n"

// manyEntries repeats a format that takes a number.
func manyEntries(format string, n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func TestInputPastALimitIsRefusedQuickly(t *testing.T) {
	testkit.Slow(t)
	// The bounds are above what any case needs with the race detector, and far below what a quadratic one does.
	const maxTime, maxAllocated = 20 * time.Second, 1 << 30
	self, err := proc.Self()
	testkit.Check(t, err)
	worked := func() time.Duration { // which, unlike the clock, a busy machine does not add to
		total, err := self.CPUTime()
		testkit.Check(t, err)
		return total
	}
	refused := func(t *testing.T, want string, try func(*rig) string) {
		r := newRig(t)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		began := worked()
		testkit.Contains(t, try(r), want)
		runtime.ReadMemStats(&after)
		if took, allocated := worked()-began, after.TotalAlloc-before.TotalAlloc; took > maxTime || allocated > maxAllocated {
			t.Errorf("it took %v and allocated %d MiB", took, allocated>>20)
		}
	}
	long := strings.Repeat("x", 1<<20)
	for want, text := range map[string]string{
		"limit of 16 MiB":          strings.Repeat("#", textfile.MaxSize+1),
		"limit of 20000 schedules": manyEntries("[schedules.s%d]\n", 100_000),
		"limit of 4096 bytes":      "[schedules." + long + "]\n",
		"limit of 1024 characters": "[schedules.m]\nprompt = 'p'\ncron = '" + long + "'\n",
		"limit of 64 parts":        "[" + strings.Repeat("a.", 100_000) + "a]\n",
	} {
		t.Run("a file over the "+want, func(t *testing.T) {
			refused(t, want, func(r *rig) string {
				r.write(text)
				return fmt.Sprint(Problems(r.paths))
			})
		})
	}
	type request = client.ScheduleRequest
	for want, spoil := range map[string]func(*rig, *request){
		"up to 256 bytes":          func(_ *rig, q *request) { q.Name = long },
		"limit of 256 bytes":       func(_ *rig, q *request) { q.Model = long },
		"up to 64 KiB":             func(_ *rig, q *request) { q.Prompt = long },
		"limit of 1024 characters": func(_ *rig, q *request) { q.Cron = long },
		"limit of 4096 bytes":      func(_ *rig, q *request) { q.Sink = long },
		"to 2 hours":               func(_ *rig, q *request) { q.TimeoutSeconds = 7201 },
		"100 years":                func(_ *rig, q *request) { q.Cron, q.At = "", "+36600d" },
		"limit of 20000 schedules": func(r *rig, _ *request) {
			r.write(manyEntries(tableEntry+"enabled = false\n", schedfile.MaxEntries))
		},
		"limit of 16 MiB": func(r *rig, _ *request) { r.write(strings.Repeat("#", textfile.MaxSize-1)) },
	} {
		t.Run("an add over "+want, func(t *testing.T) {
			refused(t, want, func(r *rig) string {
				q := request{Name: "n", Cron: "@daily", Prompt: "p"}
				spoil(r, &q)
				r.open()
				go r.Run()
				_, err := r.Add(t.Context(), q)
				return fmt.Sprint(err)
			})
		})
	}
}

// BenchmarkGrowth fails if ten times the schedules take over 15 times as long.
func BenchmarkGrowth(b *testing.B) {
	const usual, maxGrowth = 1000, 15
	for style, entry := range map[string]string{
		"tables": tableEntry,
		"inline": "schedules.s%d = {cron = '0 9 1 1 *', prompt = 'Suggest a tea.'}\n",
		"dotted": "schedules.s%[1]d.cron = '0 9 1 1 *'\nschedules.s%[1]d.prompt = 'Suggest a tea.'\n",
	} {
		b.Run(style, func(b *testing.B) {
			for b.Loop() {
				all := entry == tableEntry // the style matters only to loading and adding
				small, large := timeOperations(b, manyEntries(entry, usual), all), timeOperations(b, manyEntries(entry, 10*usual), all)
				for name, took := range large {
					growth := float64(took) / float64(small[name])
					b.ReportMetric(took.Seconds()*1000, "ms/"+name)
					b.ReportMetric(growth, "growth/"+name)
					if growth > maxGrowth {
						b.Errorf("%s takes %v, and %v at ten times the size", name, small[name], took)
					}
				}
			}
		})
	}
}

// timeOperations gives the best of three tries. A load includes the first write of every entry's next run,
// and the stop comes with a run of each schedule in progress.
func timeOperations(b *testing.B, text string, all bool) map[string]time.Duration {
	best := map[string]time.Duration{}
	measure := func(name string, operation func()) {
		runtime.GC()
		began := time.Now()
		operation()
		if took := time.Since(began); best[name] == 0 || took < best[name] {
			best[name] = took
		}
	}
	for range 3 {
		r := newRig(b)
		r.write(text)
		r.open()
		measure("load", func() {
			go r.Run()
			<-r.ready
		})
		measure("add", func() { r.add(hourly) })
		if !all {
			r.stop(false)
			continue
		}
		measure("list", func() { testkit.Equal(b, "problems", r.problems(), "") })
		r.answerTime.Store(int64(time.Hour))
		r.skew.Store(int64(time.Until(r.get("s0").NextRuns[0])))
		measure("fire", func() { testkit.Check(b, r.inLoop(b.Context(), func() error { return nil })) })
		testkit.Equal(b, "they are running", r.get("s0").Running, true)
		measure("stop", func() { r.stop(false) })
	}
	return best
}
