//go:build unix

package proctree

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"gaiad/internal/proc"
)

// keeperLimit is how long a keeper gets to report the start, or to finish after its grace.
const keeperLimit = 10 * time.Second

// reportLimit is how long it gets to report an exit that we have seen ourselves.
const reportLimit = 2 * time.Second

// start runs the command under a keeper. The keeper's stdin is its lifeline, which closes when
// we close it or die. It reports the leader's pid, and later its exit, a line each on descriptor 3.
func (t *Tree) start(command Command) (end func() error, err error) {
	self, err := proc.OwnProgram()
	if err != nil {
		return nil, err
	}
	reports, reportEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	keeper := command.cmd(append([]string{self, keeperVerb}, command.Args...)...)
	keeper.ExtraFiles = []*os.File{reportEnd}
	lifeline, err := keeper.StdinPipe()
	if err == nil {
		err = proc.StartDetached(keeper)
	}
	err = errors.Join(err, reportEnd.Close())
	if err != nil {
		return nil, errors.Join(err, reports.Close())
	}
	keeperProcess := proc.Identify(keeper.Process.Pid)

	end = func() error {
		defer reports.Close()
		_ = lifeline.Close()
		if !keeperProcess.EndsWithin(grace + time.Second) {
			// Once it has gone, nothing shows that an orphan which it adopted is a member. Reap reports what will not end.
			_ = new(lineage).killAll(0, func(entry proc.Entry) bool { return entry.Parent == keeperProcess.PID })
			_ = keeperProcess.Kill()
		}
		// A keeper that was killed or frozen has left its work to us.
		_ = keeper.Wait()
		if !keeper.ProcessState.Success() {
			return Reap(t.Leader, t.Mark)
		}
		return nil
	}

	lines := bufio.NewScanner(reports)
	_ = reports.SetReadDeadline(time.Now().Add(keeperLimit))
	lines.Scan()
	if _, err := fmt.Sscan(lines.Text(), &t.Leader.PID); err != nil {
		return nil, errors.Join(errors.New(cmp.Or(lines.Text(), "its keeper did not start")), end())
	}
	t.Leader.StartID = lines.Text()[len(strconv.Itoa(t.Leader.PID))+1:]
	_ = reports.SetReadDeadline(time.Time{})
	watching, reported := context.WithCancel(context.Background())
	go func() {
		defer close(t.exited)
		defer reported()
		lines.Scan()
		t.exitReason = cmp.Or(lines.Text(), "its keeper was killed")
		if errors.Is(lines.Err(), os.ErrDeadlineExceeded) {
			t.exitReason = "its keeper is frozen, and did not say how"
		}
	}()
	go func() {
		if t.Leader.Wait(watching) == nil {
			_ = reports.SetReadDeadline(time.Now().Add(reportLimit))
		}
	}()
	return end, nil
}
