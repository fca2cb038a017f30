//go:build unix

package integration

import (
	"syscall"
	"testing"

	"gaiad/internal/proc"
)

// freeze stops a process in its tracks, and returns the way to let it go on.
func freeze(t testing.TB, p proc.Process) (thaw func()) {
	thaw = func() { _ = p.Signal(syscall.SIGCONT) }
	t.Cleanup(thaw)
	_ = p.Signal(syscall.SIGSTOP)
	return thaw
}

// pressCtrlC interrupts a command as a terminal would.
func pressCtrlC(_ testing.TB, p proc.Process) { _ = p.Signal(syscall.SIGINT) }
