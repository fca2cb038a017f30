//go:build unix

package harness

import (
	"syscall"
	"testing"

	"gaiad/internal/proc"
)

// Freeze stops a process in its tracks, and returns the way to let it go on.
func Freeze(t testing.TB, p proc.Process) (thaw func()) {
	thaw = func() { _ = p.Signal(syscall.SIGCONT) }
	t.Cleanup(thaw)
	_ = p.Signal(syscall.SIGSTOP)
	return thaw
}

// PressCtrlC interrupts a command as a terminal would.
func PressCtrlC(_ testing.TB, p proc.Process) { _ = p.Signal(syscall.SIGINT) }
