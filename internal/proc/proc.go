// Package proc finds, inspects, waits for and ends processes. A Process is a pid together with its
// start time, so nothing here can act on an unrelated process that was later given the same pid.
package proc

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"os"
	"slices"
	"time"

	"gaiad/internal/clock"
	"gaiad/internal/fault"
)

// ErrGone means that no live process has the pid. A zombie counts as gone.
var ErrGone = errors.New("the process is not running")

// Process identifies one process for good. It can be stored, and compared with ==.
type Process struct {
	PID     int    `json:"pid"`
	StartID string `json:"birth"` // opaque; unlike a start time, a clock change cannot move it
}

// Entry is a process with its place in the process table.
type Entry struct {
	Process
	Started time.Time // as the OS reports it, and as Python's psutil would
	Parent  int
	Group   int // 0 on Windows
	Session int // 0 on Windows
}

// Find returns the live process that has pid, or ErrGone.
func Find(pid int) (Entry, error) {
	if pid <= 0 || pid > math.MaxInt32 {
		return Entry{}, ErrGone
	}
	return find(pid)
}

// Self returns this process.
func Self() (Entry, error) { return Find(os.Getpid()) }

// Identify is Find for a child that has just been started. It waits out a shortage of descriptors or memory.
// If the child has ended already, only PID is set.
func Identify(pid int) Process {
	for waited := range clock.Poll(context.Background(), 100*time.Millisecond) {
		entry, err := Find(pid)
		if err == nil {
			return entry.Process
		}
		if !cannotTell(err) || waited > killWait {
			break
		}
	}
	return Process{PID: pid}
}

// Alive is false only with proof that this very process has ended.
func (p Process) Alive() bool {
	now, err := Find(p.PID)
	return cannotTell(err) || (err == nil && now.Process == p)
}

// cannotTell recognises a failure of our own, such as having no descriptor left. A pid that we may
// not look at is another user's, and so not that of a process which we once identified.
func cannotTell(err error) bool {
	return err != nil && !errors.Is(err, ErrGone) && !errors.Is(err, fs.ErrPermission)
}

// Wait blocks until the process has ended or ctx does. The process need not be our child.
func (p Process) Wait(ctx context.Context) error {
	if p.waitNatively(ctx) {
		return nil
	}
	for range clock.Poll(ctx, 100*time.Millisecond) {
		if !p.Alive() {
			return nil
		}
	}
	return ctx.Err()
}

// EndsWithin waits up to limit and reports whether the process has ended.
func (p Process) EndsWithin(limit time.Duration) bool {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	return p.Wait(ctx) == nil
}

// killWait bounds the wait for a killed process, which a stuck driver can keep alive.
const killWait = 5 * time.Second

// Stop asks the processes to end, kills those that outlast grace, and confirms that all are gone.
// With no grace it kills at once. On Windows, where nothing can ask, it always does.
func Stop(grace time.Duration, processes ...Process) error {
	if grace > 0 {
		processes = signalAndWait(processes, Process.Terminate, grace)
	}
	if survivors := signalAndWait(processes, Process.Kill, killWait); len(survivors) > 0 {
		return fault.Errorf("process %d will not end even when killed", survivors[0].PID).Fix("if it stays, restart the computer")
	}
	return nil
}

func signalAndWait(processes []Process, signal func(Process) error, limit time.Duration) (survivors []Process) {
	for _, p := range processes {
		_ = signal(p) // the wait below decides
	}
	deadline := time.Now().Add(limit)
	return slices.DeleteFunc(slices.Clone(processes), func(p Process) bool { return p.EndsWithin(time.Until(deadline)) })
}

// Table is one scan of every live process that we may see.
type Table []Entry

// Descendants returns the children of root, their children, and so on, parents first.
func (t Table) Descendants(root Process) []Process {
	children := map[int][]Entry{}
	var tree []Entry
	for _, entry := range t {
		if entry.Process == root {
			tree = append(tree, entry)
		} else {
			children[entry.Parent] = append(children[entry.Parent], entry)
		}
	}
	var found []Process
	for i := 0; i < len(tree); i++ {
		parent := tree[i]
		for _, child := range children[parent.PID] {
			// Windows keeps the pid of a dead parent, which a younger process may have now.
			if !child.Started.Before(parent.Started) {
				tree, found = append(tree, child), append(found, child.Process)
			}
		}
	}
	return found
}
