package proc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// tick is the unit of /proc/<pid>/stat, which is the same on every architecture that Go supports.
const tick = time.Second / 100

var bootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(bytes.TrimSpace(id))
})

// bootTime is read once, so that start times stay comparable when the clock is stepped.
var bootTime = sync.OnceValue(func() time.Time {
	stat, _ := os.ReadFile("/proc/stat")
	_, line, _ := strings.Cut(string(stat), "\nbtime ")
	var seconds int64
	_, _ = fmt.Sscan(line, &seconds)
	return time.Unix(seconds, 0)
})

// find reads /proc itself: gopsutil's start times are whole seconds, and vary between calls.
func find(pid int) (Entry, error) {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESRCH) {
		return Entry{}, ErrGone
	}
	if err != nil {
		return Entry{}, err
	}
	// The numbers are those of proc(5). Field 2, the name, may hold spaces and brackets.
	const state, parent, group, session, threads, started = 3, 4, 5, 6, 20, 22
	fields := strings.Fields("- pid name" + string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= started {
		return Entry{}, ErrGone
	}
	number := func(field int) int {
		value, _ := strconv.Atoi(fields[field])
		return value
	}
	// A process shows as a zombie once its first thread ends, while the others still hold its files.
	if (fields[state] == "Z" || fields[state] == "X") && number(threads) <= 1 {
		return Entry{}, ErrGone
	}
	return Entry{
		Process: Process{PID: pid, StartID: bootID() + "/" + fields[started]},
		Started: bootTime().Add(time.Duration(number(started)) * tick),
		Parent:  number(parent), Group: number(group), Session: number(session),
	}, nil
}

// Args is the process's command line.
func (p Process) Args() ([]string, error) { return p.inspect().CmdlineSlice() }

// Exe is the program's path with links resolved, even if the file has since been replaced.
func (p Process) Exe() (string, error) {
	path, err := p.inspect().Exe()
	return strings.TrimSuffix(path, " (deleted)"), err
}

func (p Process) environ() ([]string, error) { return p.inspect().Environ() }

// waitNatively reports whether it saw the process end. It parks on a pidfd, so it costs no thread.
func (p Process) waitNatively(ctx context.Context) bool {
	fd, err := unix.PidfdOpen(p.PID, unix.PIDFD_NONBLOCK)
	if err != nil {
		return false
	}
	pidfd := os.NewFile(uintptr(fd), "pidfd")
	defer pidfd.Close()
	raw, err := pidfd.SyscallConn()
	if err != nil {
		return false
	}
	defer context.AfterFunc(ctx, func() { _ = pidfd.Close() })()
	var pollErr error
	err = raw.Read(func(uintptr) bool {
		// The pidfd needs no other descriptor to tell of an exit. Alive tells whether it is the right process's.
		var ready int
		ready, pollErr = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		return ready > 0 || pollErr != nil || !p.Alive() // an exit wakes us only once, so a failed look cannot wait for another
	})
	return err == nil && pollErr == nil
}
