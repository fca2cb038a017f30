// Package proctree runs a program so that it and everything it starts end together: when asked,
// when the program exits, and when we are killed. GAIA's Lemonade and other daemons are not killed.
//
// On Unix a small keeper process stands between us and the program. On Windows a job object does.
package proctree

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	"gaiad/internal/proc"
	"gaiad/internal/secret"
)

const (
	// markVariable is inherited through fork, setsid and orphaning, so it finds members that ancestry has lost.
	markVariable = "GAIAD_FAMILY"

	// grace is how long members get between SIGTERM and SIGKILL. All are gone within 2 s.
	grace = 1200 * time.Millisecond

	// outputDelay bounds the wait for output that a process that is not killed still holds open.
	outputDelay = 200 * time.Millisecond
)

// Command is a program to run.
type Command struct {
	Args   []string // the program's path first
	Env    []string
	Dir    string
	Output io.Writer // stdout and stderr; it must not block
}

// Tree is a running program and its descendants.
type Tree struct {
	Leader proc.Process // if it had exited before it could be identified, only PID is set
	Mark   string       // with Leader, what Reap needs after we have died

	exited     chan struct{}
	exitReason string
	end        func() error
}

// Start runs the command. The caller must call End, also after the leader has exited.
func Start(command Command) (*Tree, error) {
	t := &Tree{Mark: secret.Random(12), exited: make(chan struct{})}
	command.Env = append(secret.Without(command.Env, markVariable), markVariable+"="+t.Mark)
	end, err := t.start(command)
	if err != nil {
		return nil, fmt.Errorf("cannot run %s: %w", command.Args[0], err)
	}
	t.end = sync.OnceValue(end)
	return t, nil
}

// Exited is closed when the leader exits.
func (t *Tree) Exited() <-chan struct{} { return t.exited }

// ExitReason says how the leader ended, as in "exit status 1". It waits for that to happen.
func (t *Tree) ExitReason() string {
	<-t.exited
	return t.exitReason
}

// End ends every member, and fails if one will not go.
func (t *Tree) End() error { return t.end() }

// Reap ends what is left of a process tree whose starter has died.
func Reap(leader proc.Process, mark string) error {
	return new(lineage).killAll(grace, func(entry proc.Entry) bool { return entry.Process == leader || isMarked(entry, mark) })
}

// ReapGroup is Reap for a process tree that another program started as a process group.
func ReapGroup(leader proc.Process, group int) error {
	return new(lineage).killAll(grace, func(entry proc.Entry) bool { return entry.Process == leader || entry.Group == group })
}

func (c Command) cmd(args ...string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...) //nolint:noctx // End ends it
	cmd.Env, cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = c.Env, c.Dir, c.Output, c.Output, outputDelay
	return cmd
}

func isMarked(entry proc.Entry, mark string) bool {
	getenv, err := entry.Getenv()
	return err == nil && mark != "" && getenv(markVariable) == mark
}

// killAll ends the members and their descendants. It looks again until it finds none,
// since one may fork while the others are being ended.
func (l *lineage) killAll(grace time.Duration, isMember func(proc.Entry) bool) error {
	for range 100 {
		table, err := proc.Scan()
		targets := l.update(table, isMember)
		if len(targets) == 0 {
			return err
		}
		if err := proc.Stop(grace, targets...); err != nil {
			return err
		}
		grace = 0
	}
	return errors.New("its processes start new ones faster than they can be ended")
}

// partition sorts the members and their descendants into those to end and those that are exempt.
func partition(table proc.Table, isMember func(proc.Entry) bool) (targets, exempt []proc.Process) {
	for _, entry := range table {
		if entry.PID != os.Getpid() && !slices.Contains(targets, entry.Process) && isMember(entry) {
			targets = append(append(targets, entry.Process), table.Descendants(entry.Process)...)
		}
	}
	for _, member := range targets {
		if member.IsDaemon() || member.IsLemonade() {
			exempt = append(append(exempt, member), table.Descendants(member)...)
		}
	}
	return slices.DeleteFunc(targets, func(member proc.Process) bool {
		return member.PID == os.Getpid() || slices.Contains(exempt, member)
	}), exempt
}
