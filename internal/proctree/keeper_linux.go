package proctree

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// adoptsOrphans is set once the kernel has made this keeper a subreaper.
var adoptsOrphans bool

// becomeKeeper returns the leader's attributes. Should the keeper be killed, the leader dies with it.
func becomeKeeper() *syscall.SysProcAttr {
	adoptsOrphans = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == nil
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
}
