package proctree

import (
	"fmt"
	"slices"
	"testing"

	"gaiad/internal/proc"
	"gaiad/internal/testkit"
)

func TestLineage(t *testing.T) {
	const base, launchd, leader = 1 << 30, 1, 10 // no real process has such a pid
	process := func(pid, parent, session int) proc.Entry {
		return proc.Entry{Process: proc.Process{PID: base + pid}, Parent: base + parent, Session: base + session}
	}
	type scan struct {
		table proc.Table
		want  string
	}
	for name, scans := range map[string][]scan{
		"finds an orphan in the leader's session": {
			{proc.Table{process(leader, 9, leader), process(11, launchd, leader), process(20, launchd, 20)}, "[10 11]"},
		},
		"follows a child into its own session, and that one's orphans": {
			{proc.Table{process(leader, 9, leader), process(11, leader, 11)}, "[10 11]"},
			{proc.Table{process(11, launchd, 11)}, "[11]"},
			{proc.Table{process(12, launchd, 11), process(20, launchd, 20)}, "[12]"},
		},
		"forgets a session that has ended": {
			{proc.Table{process(leader, 9, leader), process(11, leader, 11)}, "[10 11]"},
			{proc.Table{process(leader, 9, leader)}, "[10]"},
			{proc.Table{process(leader, 9, leader), process(11, launchd, 11)}, "[10]"},
		},
		"leaves a session that a member only joined": {
			{proc.Table{process(5, launchd, 5), process(leader, 5, 5)}, "[10]"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var known lineage
			for _, scan := range scans {
				var pids []int
				for _, member := range known.update(scan.table, func(entry proc.Entry) bool { return entry.PID == base+leader }) {
					pids = append(pids, member.PID-base)
				}
				slices.Sort(pids)
				testkit.Equal(t, "the members", fmt.Sprint(slices.Compact(pids)), scan.want)
			}
		})
	}
}
