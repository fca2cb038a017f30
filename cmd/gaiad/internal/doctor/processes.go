package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"gaiad/instance"
	"gaiad/internal/home"
	"gaiad/internal/proc"
	"gaiad/internal/remedy"
	"gaiad/lemonade"
	"gaiad/sidecars"
)

// settling is how long a process gets to finish starting or ending before it counts as a stray.
const settling = 3 * time.Second

func (e *examination) checkProcesses(ctx context.Context) {
	if !e.checkDaemons(ctx) && e.daemonDown() {
		e.checkLeftovers(ctx)
	}
	if orphans := lemonade.Orphans(e.paths); len(orphans) > 0 {
		e.problem(finding("", "a Lemonade that died has left model processes, which hold their memory: "+pids(orphans),
			run("gaiad lemonade stop")))
	}
	e.saw("no strays")
}

// checkDaemons reports whether the home has a daemon other than the one that was examined.
func (e *examination) checkDaemons(ctx context.Context) (another bool) {
	sightings, err := instance.Survey()
	if err != nil {
		e.skip("cannot list the processes: " + err.Error())
	}
	for _, daemon := range sightings {
		pid := daemon.Process.PID
		if daemon.Host == "" || home.Real(daemon.Host) != home.Real(e.paths.Host) {
			if daemon.Orphaned {
				e.note(finding("", fmt.Sprintf("a daemon (pid %d) runs for another home, %s, which has gone", pid, daemon.Host),
					run("gaiad kill --daemons")))
			}
			continue
		}
		if !e.daemonDown() && leadsTo(daemon.Process, e.record.PID) {
			continue
		}
		another = true
		if daemon.Process.EndsWithin(settling) {
			continue
		}
		if now, err := instance.Peek(ctx, e.paths); err != nil || !leadsTo(daemon.Process, now.PID) {
			e.problem(finding("",
				fmt.Sprintf("a daemon (pid %d) runs for this home, but instance.json does not lead to it, so nothing can reach it", pid),
				"unless it is just starting or stopping, "+run(remedy.ForceKill(pid))))
		}
	}
	return another
}

// leadsTo allows for the shim on Windows, where the daemon's parents have its command line too.
func leadsTo(process proc.Process, pid int) bool {
	if process.PID == pid {
		return true
	}
	table, _ := proc.Scan()
	return slices.ContainsFunc(table.Descendants(process), func(child proc.Process) bool { return child.PID == pid })
}

// checkLeftovers is for a home with no daemon.
func (e *examination) checkLeftovers(ctx context.Context) {
	var left []string
	deadline := time.Now().Add(settling)
	recorded := sidecars.Recorded(e.paths)
	for _, id := range slices.Sorted(maps.Keys(recorded)) {
		if alive := slices.DeleteFunc(recorded[id], func(p proc.Process) bool { return p.EndsWithin(time.Until(deadline)) }); len(alive) > 0 {
			left = append(left, fmt.Sprintf("agent %s (%s)", id, pids(alive)))
		}
	}
	if _, running := lemonade.Running(e.paths); running && e.server.ExternalURL == "" && e.serverWorks() {
		left = append(left, "Lemonade")
	}
	if _, err := instance.Peek(ctx, e.paths); err != nil && len(left) > 0 {
		e.problem(finding("", "no daemon is running, so nothing will free the memory of "+strings.Join(left, " and "),
			run("gaiad start")+" to carry on, or `gaiad stop` to end it all"))
	}
}

func pids(processes []proc.Process) string {
	var numbers []string
	for _, process := range processes {
		numbers = append(numbers, strconv.Itoa(process.PID))
	}
	return "pid " + strings.Join(numbers, ", ")
}
