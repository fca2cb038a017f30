package proc

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// This file asks the kernel directly: without cgo, gopsutil runs ps and lsof and splits arguments at spaces.

const zombie = 5 // SZOMB in sys/proc.h

func find(pid int) (Entry, error) {
	found, err := unix.SysctlKinfoProcSlice("kern.proc.pid", pid)
	if err != nil {
		return Entry{}, err
	}
	if table := tableOf(found); len(table) == 1 {
		return table[0], nil
	}
	return Entry{}, ErrGone
}

// Scan reads the process table.
func Scan() (Table, error) {
	found, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	return tableOf(found), err
}

func tableOf(found []unix.KinfoProc) (table Table) {
	for i := range found {
		info := &found[i]
		if info.Proc.P_stat == zombie {
			continue
		}
		pid, started := int(info.Proc.P_pid), time.Unix(info.Proc.P_starttime.Unix())
		session, _ := unix.Getsid(pid)
		table = append(table, Entry{
			Process: Process{PID: pid, StartID: strconv.FormatInt(started.UnixMicro(), 10)},
			Started: started, Parent: int(info.Eproc.Ppid), Group: int(info.Eproc.Pgid), Session: max(session, 0),
		})
	}
	return table
}

// Args is the process's command line.
func (p Process) Args() ([]string, error) {
	_, args, _, err := p.launch()
	return args, err
}

// Exe is the path that the program was started from.
func (p Process) Exe() (string, error) {
	exe, _, _, err := p.launch()
	return exe, err
}

func (p Process) environ() ([]string, error) {
	_, _, environ, err := p.launch()
	if err == nil && len(environ) == 0 {
		err = errors.New("macOS hides the environment of this process")
	}
	return environ, err
}

// launch reads kern.procargs2: a count, the path, padding, the arguments, then the environment.
func (p Process) launch() (exe string, args, environ []string, err error) {
	raw, err := unix.SysctlRaw("kern.procargs2", p.PID)
	if err != nil {
		return "", nil, nil, err
	}
	if len(raw) < 4 {
		return "", nil, nil, ErrGone
	}
	exe, rest, _ := strings.Cut(string(raw[4:]), "\x00")
	words := strings.Split(strings.TrimLeft(rest, "\x00"), "\x00")
	count := min(int(binary.NativeEndian.Uint32(raw)), len(words))
	args, environ = words[:count], words[count:]
	if end := slices.Index(environ, ""); end >= 0 {
		environ = environ[:end]
	}
	return exe, args, environ, nil
}

// waitNatively reports whether it saw the process end.
func (p Process) waitNatively(ctx context.Context) bool {
	queue, err := unix.Kqueue()
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(queue) }()
	_, err = unix.Kevent(queue, []unix.Kevent_t{
		{Ident: uint64(p.PID), Filter: unix.EVFILT_PROC, Flags: unix.EV_ADD, Fflags: unix.NOTE_EXIT},
		{Filter: unix.EVFILT_USER, Flags: unix.EV_ADD},
	}, nil, nil)
	if err != nil || !p.Alive() {
		return false
	}
	defer onCancel(ctx, func() {
		_, _ = unix.Kevent(queue, []unix.Kevent_t{{Filter: unix.EVFILT_USER, Fflags: unix.NOTE_TRIGGER}}, nil, nil)
	})()
	events := make([]unix.Kevent_t, 1)
	for {
		count, err := unix.Kevent(queue, nil, events, nil)
		if !errors.Is(err, unix.EINTR) {
			return count == 1 && events[0].Filter == unix.EVFILT_PROC
		}
	}
}
