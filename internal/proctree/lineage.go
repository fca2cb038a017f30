package proctree

import "gaiad/internal/proc"

// lineage remembers a tree's members and the sessions that they began. That finds an orphan whose mark
// cannot be read: macOS hides the environment of its own programs, such as /bin/bash.
type lineage struct {
	members  map[proc.Process]bool
	sessions map[int]bool // kept only while they have a member, after which the id may be reused
}

// update returns the processes of table that would end with the tree, and remembers only those.
func (l *lineage) update(table proc.Table, isMember func(proc.Entry) bool) []proc.Process {
	for {
		targets, _ := partition(table, func(entry proc.Entry) bool {
			return l.members[entry.Process] || l.sessions[entry.Session] || isMember(entry)
		})
		next, grew := lineage{map[proc.Process]bool{}, map[int]bool{}}, false
		for _, target := range targets {
			next.members[target] = true
		}
		for _, entry := range table {
			if known := l.sessions[entry.Session]; next.members[entry.Process] && (known || entry.Session == entry.PID) {
				next.sessions[entry.Session] = true
				grew = grew || !known
			}
		}
		*l = next
		if !grew {
			return targets
		}
	}
}
