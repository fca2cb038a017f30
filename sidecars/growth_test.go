package sidecars

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"gaiad/internal/home"
	"gaiad/internal/testkit"
)

// homeWithAgents has count definitions, each with so many variables.
func homeWithAgents(t testing.TB, count, variables int) catalog {
	root := t.TempDir()
	paths := home.Paths{Root: root, State: root, Host: root}
	var text strings.Builder
	fmt.Fprintf(&text, "command = ['%s']\n[env]\n", filepath.Join(root, "program"))
	for i := range variables {
		fmt.Fprintf(&text, "V%d=''\n", i)
	}
	for i := range count {
		testkit.WriteFile(t, ownPath(paths, fmt.Sprintf("a%04d", i)), text.String())
	}
	return catalog{paths, map[string]spec{}}
}

func TestDefinitionLimits(t *testing.T) {
	t.Run("one agent too many is refused", func(t *testing.T) {
		c := homeWithAgents(t, maxDefinitions-1, 0)
		agent := OwnAgent{Command: []string{os.Args[0]}}
		_, err := AddOwn(t.Context(), c.paths, "last", agent)
		testkit.Check(t, err)
		_, err = AddOwn(t.Context(), c.paths, "more", agent)
		testkit.ErrorContains(t, err, "the limit is 256", "gaiad agents remove")
	})
	t.Run("files past the limit are named and not read", func(t *testing.T) {
		c := homeWithAgents(t, maxDefinitions, 0)
		testkit.WriteFile(t, ownPath(c.paths, "more"), "not TOML")
		specs, faults := c.ownSpecs()
		testkit.Equal(t, "agents and faults", fmt.Sprint(len(specs), len(faults)), "256 1")
		testkit.ErrorContains(t, faults[0], "has 257 agents", `from "more" on`)
	})
	t.Run("a huge file is refused without being read", func(t *testing.T) {
		c := homeWithAgents(t, 1, 0)
		testkit.Check(t, os.Truncate(ownPath(c.paths, "a0000"), 64<<20))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := c.find("a0000")
		runtime.ReadMemStats(&after)
		testkit.ErrorContains(t, err, "over the limit of 64 KiB")
		testkit.Equal(t, "under 1 MiB was allocated", after.TotalAlloc-before.TotalAlloc < 1<<20, true)
	})
	t.Run("too many extra specs are refused", func(t *testing.T) {
		var text strings.Builder
		for i := range maxDefinitions {
			fmt.Fprintf(&text, `"a%d": {}, `, i)
		}
		path := testkit.WriteFile(t, filepath.Join(t.TempDir(), "specs.json"), "{"+text.String()+`"more": {}}`)
		testkit.ErrorContains(t, addExtraSpecs(map[string]spec{}, path), "over the limit of 256 agents")
	})
}

// BenchmarkGrowth reads the definitions at a usual size and at ten times that, which is near each limit.
func BenchmarkGrowth(b *testing.B) {
	const maxGrowth = 15
	for name, homeOf := range map[string]func(scale int) catalog{
		"agents":    func(scale int) catalog { return homeWithAgents(b, 25*scale, 10) },
		"variables": func(scale int) catalog { return homeWithAgents(b, 5, 700*scale) },
	} {
		usual, tenTimes := homeOf(1), homeOf(10)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				small, large := timeReading(b, usual), timeReading(b, tenTimes)
				growth := float64(large) / float64(small)
				b.ReportMetric(large.Seconds()*1000, "ms/read")
				b.ReportMetric(growth, "growth")
				if growth > maxGrowth {
					b.Errorf("reading takes %v, and %v at ten times the size", small, large)
				}
			}
		})
	}
}

// timeReading gives the mean of 20 readings, so that both sizes pay for their garbage, in the best of five rounds.
func timeReading(b *testing.B, c catalog) time.Duration {
	const readings = 20
	best := time.Hour
	for range 5 {
		began := time.Now()
		for range readings {
			if _, faults := c.all(); len(faults) > 0 {
				b.Fatal(faults)
			}
		}
		best = min(best, time.Since(began)/readings)
	}
	return best
}
