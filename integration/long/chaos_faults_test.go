//go:build long

package long

import (
	"context"
	"fmt"
	"slices"
	"time"

	"gaiad/client"
	"gaiad/integration/internal/harness"
	"gaiad/internal/proc"
	"gaiad/internal/safefile"
	"gaiad/internal/testkit"
	"gaiad/lemonade"
)

func (c *chaos) faults() map[string]func() {
	return map[string]func(){
		"kill the daemon":            c.killDaemon,
		"SIGTERM":                    func() { _ = c.daemon().Terminate(); c.daemon().EndsWithin(testkit.Patience) },
		"freeze the daemon":          func() { c.stall(c.daemon()) },
		"restart":                    func() { c.Must("restart") },
		"restart now":                func() { c.Must("restart", "--now") },
		"stop":                       func() { c.Must("stop") },
		"racing starts":              c.raceStarts,
		"plant an unrelated process": c.plantStranger,

		"kill a sidecar":   func() { _ = c.pick(isSidecar).Kill() },
		"freeze a sidecar": func() { c.stall(c.pick(isSidecar)) },
		"kill a keeper":    func() { _ = c.pick(isKeeper).Kill() },
		"stop an agent":    func() { c.Must("stop-agent", []string{"gaia", "assistant"}[c.random.IntN(2)]) },

		"kill Lemonade":   func() { _ = c.pick(proc.Process.IsLemonade).Kill() },
		"freeze Lemonade": func() { c.stall(c.pick(proc.Process.IsLemonade)) },
		"stop Lemonade":   func() { c.Must("lemonade", "stop") },

		"kill a client":   func() { c.upsetClient(func(proc.Process) {}) },
		"freeze a client": func() { c.upsetClient(c.stall) },
	}
}

func isKeeper(p proc.Process) bool {
	args, _ := p.Args()
	return len(args) > 1 && args[1] == "keeper"
}

func isSidecar(p proc.Process) bool {
	args, _ := p.Args()
	return slices.Contains(args, "--host") && !isKeeper(p)
}

// pick returns one process of a kind, or the zero process, which no signal reaches.
func (c *chaos) pick(kind func(proc.Process) bool) proc.Process {
	found, choice := c.find(kind), c.random.Int()
	if len(found) == 0 {
		return proc.Process{}
	}
	slices.SortFunc(found, func(a, b proc.Process) int { return a.PID - b.PID })
	return found[choice%len(found)]
}

func (c *chaos) daemon() proc.Process { return c.pick(proc.Process.IsDaemon) }

// stall freezes a process for a moment, and now and then for longer than a probe waits.
func (c *chaos) stall(p proc.Process) {
	length := time.Duration(c.random.IntN(300)) * time.Millisecond
	if c.random.IntN(8) == 0 {
		length = 3500 * time.Millisecond
	}
	defer harness.Freeze(c.T, p)()
	time.Sleep(length)
}

func (c *chaos) killDaemon() {
	record := c.Record()
	c.killed.Store(record.Token, nil)
	c.Kill(record.PID)
}

func (c *chaos) raceStarts() {
	c.killDaemon()
	var starts []*harness.Running
	for range 4 {
		starts = append(starts, c.Begin(c.Command("start")))
	}
	for _, start := range starts {
		testkit.Equal(c.T, "a racing start's errors", start.Wait().Stderr, "")
	}
}

// plantStranger has every record name a pid that now belongs to someone else.
func (c *chaos) plantStranger() {
	c.killDaemon()
	pid := c.unrelated.PID
	for path, content := range map[string]string{
		c.Paths.InHost("instance.json"): `{"pid": %d, "port": 1, "token": "t", "api_version": "1.5"}`,
		c.Paths.InHost("sidecars.json"): `[{"agent_id": "gaia", "pid": %d, "port": 1, "argv": ["x"], "gaiad": {"format": 1, "birth": "b", "mark": "m"}}]`,
		lemonade.StatePath(c.Paths):     `{"pid": %d, "port": 1, "api_key": "k", "version": "2026.44.1"}`,
	} {
		testkit.Check(c.T, safefile.Write(path, fmt.Appendf(nil, content, pid)))
	}
	if c.random.IntN(2) == 0 {
		c.Must("stop")
	}
}

// upsetClient kills a command in mid-question, and an app that holds a lease and the slot.
func (c *chaos) upsetClient(first func(proc.Process)) {
	ask := c.Begin(c.Command("ask", "--agent", "assistant", "q"))
	app := c.Begin(c.CommandOf(harness.Standin(c.T, "agent"), "--linger")).Process
	ctx, cancel := context.WithTimeout(context.Background(), testkit.Patience)
	defer cancel()
	_, err := c.Client().RegisterClient(ctx, client.Registration{Kind: client.KindApp, PIDs: []int{app.PID}})
	testkit.Check(c.T, err)
	c.TakeSlot(fmt.Sprintf(`{"model":"tiny-b","priority":"interactive","pid":%d}`, app.PID))
	first(ask.Process)
	testkit.Check(c.T, proc.Stop(0, ask.Process, app))
}
