package bench

import (
	"fmt"
	"math"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"gaiad/integration/internal/harness"
	"gaiad/internal/proc"
	"gaiad/internal/testkit"
)

// rounds is how often each figure is measured. The contenders take turns within every round.
const rounds = 9

// samples are the measurements of one figure.
type samples []float64

func (s samples) quantile(q float64) float64 {
	return slices.Sorted(slices.Values(s))[int(q*float64(len(s)-1)+0.5)]
}

func (s samples) median() float64 { return s.quantile(0.5) }

// String gives the median, and the range of the middle half.
func (s samples) String() string {
	digits := 0
	if s.median() < 100 {
		digits = 1
	}
	if s.median() < 3 {
		digits = 2
	}
	return fmt.Sprintf("%.*f (%.*f to %.*f)", digits, s.median(), digits, s.quantile(0.25), digits, s.quantile(0.75))
}

// over is the ratio within each round, which cancels what disturbed that round.
func (s samples) over(base samples) (ratios samples) {
	for i := range s {
		ratios = append(ratios, s[i]/base[i])
	}
	return ratios
}

func measure(times int, once func() float64) (s samples) {
	for range times {
		s = append(s, once())
	}
	return s
}

func timed(unit time.Duration, work func()) float64 {
	start := time.Now()
	work()
	return float64(time.Since(start)) / float64(unit)
}

// floor is the range in which a figure must stay. It guards against a regression, and is no goal.
type floor struct{ least, most float64 }

var (
	eventRateFloor     = floor{0.9, math.Inf(1)} // these three are ratios to nginx
	tokenDelayFloor    = floor{0, 1.5}
	smallRequestFloor  = floor{0, 2.5}
	idleMemoryFloor    = floor{0, 30}  // MiB
	usedMemoryFloor    = floor{0, 35}  // the same after a question, which maps more of the program's file
	startFloor         = floor{0, 50}  // ms
	streamsMemoryFloor = floor{0, 100} // MiB, with 1,000 open
	noFloor            = floor{0, math.Inf(1)}
)

func (f floor) check(b *testing.B, name string, figure float64) {
	if figure < f.least || figure > f.most {
		b.Errorf("%s: %.2f is outside %g to %g", name, figure, f.least, f.most)
	}
}

func printRows(rows ...[]any) {
	columns := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		for _, cell := range row {
			fmt.Fprint(columns, cell, "\t")
		}
		fmt.Fprintln(columns)
	}
	_ = columns.Flush()
	fmt.Println()
}

// BenchmarkReport measures the release binary once, whatever b.N is, and prints the figures of docs/performance.md.
// It fails if one is past its floor.
func BenchmarkReport(b *testing.B) {
	harness.OnlyOn(b, "it reads /proc", "linux")
	fmt.Printf("\n%d cores. Each figure is a median, with the range of the middle half.\n\n", runtime.NumCPU())
	b.Run("relay", benchRelay)
	b.Run("busy", benchBusyRelay)
	b.Run("openai", benchOpenAI)
	b.Run("commands", benchCommands)
	b.Run("slot", benchSlot)
	b.Run("queue", benchQueue)
	b.Run("idle", benchIdle)
	b.Run("streams", benchStreams)
}

func benchCommands(b *testing.B) {
	s := harness.NewScratchOf(b, harness.ReleaseProgram(b))
	gaia := s.InstallAgent("gaia")
	start := measure(30, func() float64 {
		s.Must("stop")
		return timed(time.Millisecond, func() { s.Must("start") })
	})
	startFloor.check(b, "gaiad start, ms", start.median())
	status := measure(30, func() float64 { return timed(time.Millisecond, func() { s.Must("status") }) })

	testkit.Check(b, os.Truncate(gaia.Executable, 200e6))
	gaia.WriteSentinel("1.0.0")
	ensure := measure(rounds, func() float64 {
		s.Must("stop-agent", "gaia")
		return timed(time.Millisecond, func() { gaia.Ensure() })
	})
	printRows([]any{"gaiad start, ms", start}, []any{"gaiad status, ms", status}, []any{"ensure of a 200 MB agent, ms", ensure})
}

func benchSlot(b *testing.B) {
	s := harness.NewScratchOf(b, harness.ReleaseProgram(b))
	record := s.Start()
	conn := contender{record.Port, record.Token}.dial(b)
	var status, cycle samples
	for range rounds {
		status = append(status, measure(2000, func() float64 {
			return timed(time.Microsecond, func() { conn.call(http.MethodGet, "/host/v1/status", "") })
		}).median())
		cycle = append(cycle, measure(2000, func() float64 {
			return timed(time.Microsecond, func() {
				conn.release(conn.call(http.MethodPost, harness.LeasePath, `{"model":"m"}`))
			})
		}).median())
	}
	printRows([]any{"one status request, µs", status}, []any{"slot acquire and release, µs", cycle}, []any{"ratio", cycle.over(status)})
}

// release frees the lease that an answer granted.
func (c *connection) release(answer string) {
	_, rest, _ := strings.Cut(answer, `"lease_id":"`)
	id, _, _ := strings.Cut(rest, `"`)
	c.call(http.MethodPost, harness.LeasePath+"/"+id+"/release", "")
}

// benchQueue keeps a queue at its length, with every waiter streaming its updates: each holder releases and joins again.
func benchQueue(b *testing.B) {
	const updateInterval = 2 * time.Second
	handOver := func(waiters int) func() float64 {
		record := harness.NewScratchOf(b, harness.ReleaseProgram(b)).Start()
		join := func(conn *connection) { conn.open(http.MethodPost, harness.LeasePath, `{"model":"m","stream":true}`) }
		via := contender{record.Port, record.Token}
		return func() float64 {
			conns := make([]*connection, 1+waiters)
			for i := range conns {
				conns[i] = via.dial(b)
				join(conns[i])
			}
			turns, began := 0, time.Now()
			for ; time.Since(began) < 2*updateInterval; turns++ {
				holder := conns[turns%len(conns)]
				holder.release(holder.finish())
				join(holder)
			}
			mean := float64(time.Since(began).Microseconds()) / float64(turns)
			for i := range conns {
				holder := conns[(turns+i)%len(conns)]
				holder.release(holder.finish())
				_ = holder.Close()
			}
			return mean
		}
	}
	short, long := handOver(100), handOver(10000)
	var few, many samples
	for range 5 {
		few, many = append(few, short()), append(many, long())
	}
	printRows([]any{"handing on the slot, 100 waiters, µs", few}, []any{"with 10,000 waiters, µs", many}, []any{"ratio", many.over(few)})
}

// procFigure reads a number from one of a process's files in /proc.
func procFigure(t testing.TB, p proc.Process, file, name string) (value float64) {
	_, rest, _ := strings.Cut(testkit.ReadFile(t, fmt.Sprintf("/proc/%d/%s", p.PID, file)), "\n"+name+":")
	_, err := fmt.Sscan(rest, &value)
	testkit.Check(t, err)
	return value
}

func mebibytes(t testing.TB, p proc.Process, name string) string {
	return fmt.Sprintf("%.1f", procFigure(t, p, "status", name)/1024)
}

// cpuTime is exact, where the times in /proc/<pid>/stat come in steps of 10 ms.
func cpuTime(p proc.Process) (total time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p.PID))
	for _, thread := range threads {
		var spent time.Duration
		text, _ := os.ReadFile(thread)
		_, _ = fmt.Sscan(string(text), &spent)
		total += spent
	}
	return total
}

// uncachedProgram is a copy that must be read from disk, as at login. Linux maps more of a file that was just written.
func uncachedProgram(b *testing.B) string {
	program := filepath.Join(b.TempDir(), "gaiad")
	testkit.Check(b, exec.Command("dd", "if="+harness.ReleaseProgram(b), "of="+program, "bs=32M", "conv=fsync").Run())
	testkit.Check(b, exec.Command("dd", "if="+program, "iflag=nocache", "count=0").Run())
	testkit.Check(b, os.Chmod(program, 0o700))
	return program
}

func benchIdle(b *testing.B) {
	const settle, window = 10 * time.Second, time.Minute
	program := uncachedProgram(b)
	bare, s := harness.NewScratchOf(b, program), harness.NewScratchOf(b, program)
	fresh := bare.Process(bare.Start().PID)
	s.InstallLemonade(harness.PinnedLemonade)
	s.Must("ask", "hello")
	daemon, agent := s.Process(s.Record().PID), s.Process(*s.Agent("assistant").Entry().PID)
	time.Sleep(settle)

	rows := [][]any{{"idle for " + window.String(), "resident MiB", "of which private", "% of a core", "bytes written"}}
	names := []string{"daemon, just started", "daemon, with an agent and Lemonade", "keeper", "assistant"}
	processes := []proc.Process{fresh, daemon, harness.KeeperOf(b, agent), agent}
	var cpu []time.Duration
	var written []float64
	for _, p := range processes {
		cpu, written = append(cpu, cpuTime(p)), append(written, procFigure(b, p, "io", "write_bytes"))
	}
	time.Sleep(window)
	for i, p := range processes {
		rows = append(rows, []any{
			names[i], mebibytes(b, p, "VmRSS"), mebibytes(b, p, "RssAnon"),
			fmt.Sprintf("%.3f", 100*float64(cpuTime(p)-cpu[i])/float64(window)), procFigure(b, p, "io", "write_bytes") - written[i],
		})
	}
	printRows(rows...)
	idleMemoryFloor.check(b, "an idle daemon, MiB", procFigure(b, fresh, "status", "VmRSS")/1024)
	usedMemoryFloor.check(b, "the same after a question, MiB", procFigure(b, daemon, "status", "VmRSS")/1024)
}

func benchStreams(b *testing.B) {
	const settle = 5 * time.Minute // an idle Go program collects every two, and then returns memory
	var rows [][]any
	var daemons []proc.Process
	var files int
	_, limits, _ := strings.Cut(testkit.ReadFile(b, "/proc/self/limits"), "Max open files")
	_, _ = fmt.Sscan(limits, &files)
	for _, count := range []int{1000, min(10000, files/2-100)} { // a stream takes two descriptors
		s := harness.NewScratchOf(b, harness.ReleaseProgram(b))
		gaia := s.InstallAgent("gaia")
		record := s.Start()
		gaia.Ensure()
		daemon, via := s.Process(record.PID), contender{record.Port, record.Token}
		var conns []*connection
		opening := timed(time.Second, func() {
			for i := range count {
				conns = append(conns, via.dial(b))
				conns[i].open(http.MethodPost, "/v1/gaia/query", harness.QueryBody("hold", fmt.Sprint(i)))
			}
		})
		watcher := via.dial(b)
		status := measure(200, func() float64 {
			return timed(time.Microsecond, func() { watcher.call(http.MethodGet, "/host/v1/status", "") })
		})
		gaia.Call(http.MethodPost, "/release", "").Want(200)
		for _, conn := range conns {
			testkit.Contains(b, conn.finish(), `"final"`)
			_ = conn.Close()
		}
		peak := mebibytes(b, daemon, "VmHWM")
		if count == 1000 {
			streamsMemoryFloor.check(b, "1,000 open streams, MiB", procFigure(b, daemon, "status", "VmHWM")/1024)
		}
		rows, daemons = append(rows, []any{count, fmt.Sprintf("%.2f", opening), peak, status}), append(daemons, daemon)
	}
	time.Sleep(settle)
	for i, daemon := range daemons {
		rows[i] = append(rows[i], mebibytes(b, daemon, "VmRSS"))
	}
	printRows(slices.Insert(rows, 0, []any{"open streams", "seconds to open", "peak MiB", "status meanwhile, µs", "MiB after " + settle.String()})...)
}
