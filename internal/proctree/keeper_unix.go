//go:build unix

package proctree

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"gaiad/internal/proc"
)

const (
	keeperVerb = "keeper"

	// scanEvery is how often a keeper that cannot adopt orphans notes the descendants of its leader.
	scanEvery = 2 * time.Second
)

// KeepIfAsked turns this process into a keeper, never to return, if that is what it was started as.
// A program that calls Start calls this first thing in main.
func KeepIfAsked() {
	if len(os.Args) < 3 || os.Args[1] != keeperVerb {
		return
	}
	syscall.CloseOnExec(3)
	if err := keep(os.Args[2:], os.NewFile(3, "reports")); err != nil {
		fmt.Fprintln(os.Stderr, "gaiad keeper:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func keep(args []string, reports io.Writer) error {
	runtime.LockOSThread() // the leader's parent-death signal follows the thread that starts it
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	self, _ := proc.Self()
	leader, err := startLeader(args)
	if err != nil {
		fmt.Fprintln(reports, errors.Unwrap(err))
		return err
	}
	fmt.Fprintln(reports, leader.PID, leader.StartID)

	exited, orphaned := make(chan struct{}), make(chan struct{})
	go reapChildren(leader.PID, func(reason string) {
		fmt.Fprintln(reports, reason)
		close(exited)
	})
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		close(orphaned)
	}()
	var known lineage
	isChild := func(entry proc.Entry) bool { return entry.Parent == self.PID }
	var scans <-chan time.Time
	if !adoptsOrphans {
		known.sessions = map[int]bool{leader.PID: true}
		scans = time.Tick(scanEvery)
	}
running:
	for {
		select {
		case <-scans:
			if table, err := proc.Scan(); err == nil {
				known.update(table, isChild)
			}
		case <-exited:
			break running
		case <-orphaned:
			break running
		case <-signals:
			break running
		}
	}

	mark := os.Getenv(markVariable)
	err = known.killAll(grace, func(entry proc.Entry) bool {
		// As a subreaper we are the parent of every orphan. Elsewhere the scans and the mark have to find them.
		return isChild(entry) || (!adoptsOrphans && !entry.Started.Before(self.Started) && isMarked(entry, mark))
	})
	select {
	case <-exited:
	case <-time.After(outputDelay): // it was not killed, or will not end
	}
	return err
}

func startLeader(args []string) (proc.Process, error) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return proc.Process{}, err
	}
	defer null.Close()
	leader, err := os.StartProcess(args[0], args, &os.ProcAttr{Files: []*os.File{null, os.Stdout, os.Stderr}, Sys: becomeKeeper()})
	if err != nil {
		return proc.Process{}, err
	}
	return proc.Identify(leader.Pid), nil
}

// reapChildren waits for the leader and for every orphan, until there is no child left.
func reapChildren(leader int, onExit func(reason string)) {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		switch {
		case errors.Is(err, syscall.EINTR):
			continue
		case err != nil:
			return
		case pid == leader && status.Signaled():
			onExit("signal: " + status.Signal().String())
		case pid == leader:
			onExit(fmt.Sprint("exit status ", status.ExitStatus()))
		}
	}
}
