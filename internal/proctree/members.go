package proctree

import (
	"context"
	"slices"

	"gaiad/internal/proc"
)

// Members lists the processes that would end with the process tree that pid leads, orphans included.
func Members(table proc.Table, pid int) []proc.Process {
	i := slices.IndexFunc(table, func(entry proc.Entry) bool { return entry.PID == pid })
	if i < 0 {
		return nil
	}
	leader, mark := table[i], ""
	if getenv, err := leader.Getenv(); err == nil {
		mark = getenv(markVariable)
	}
	members := new(lineage).update(table, func(entry proc.Entry) bool {
		// The keeper has the mark too, and may have started within the same clock tick.
		return entry.PID == pid || (entry.PID != leader.Parent && !entry.Started.Before(leader.Started) && isMarked(entry, mark))
	})
	slices.SortFunc(members, func(a, b proc.Process) int { return a.PID - b.PID })
	return slices.Compact(members)
}

// Survivors lists the processes that Reap would end.
func Survivors(table proc.Table, leader proc.Process, mark string) []proc.Process {
	return new(lineage).update(table, func(entry proc.Entry) bool { return entry.Process == leader || isMarked(entry, mark) })
}

// OwnsPort is false only with proof that no member listens on port.
func (t *Tree) OwnsPort(ctx context.Context, port int) bool {
	mayListen := func(member proc.Process) bool {
		listens, err := member.ListensOn(ctx, port)
		return listens || (err != nil && member.Alive())
	}
	if mayListen(t.Leader) {
		return true
	}
	table, err := proc.Scan()
	return err != nil || slices.ContainsFunc(Members(table, t.Leader.PID), mayListen)
}
