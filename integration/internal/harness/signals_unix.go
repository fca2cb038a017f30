//go:build unix

package harness

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"gaiad/internal/proc"
	"gaiad/internal/testkit"
)

// Freeze stops a process in its tracks, and returns the way to let it go on.
func Freeze(t testing.TB, p proc.Process) (thaw func()) {
	thaw = func() { _ = p.Signal(syscall.SIGCONT) }
	t.Cleanup(thaw)
	_ = p.Signal(syscall.SIGSTOP)
	testkit.Eventually(t, "it has stopped", func() bool {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.PID))
		return err != nil || strings.Contains(string(stat), ") T ") || !p.Alive()
	})
	return thaw
}

// PressCtrlC interrupts a command as a terminal would.
func PressCtrlC(_ testing.TB, p proc.Process) { _ = p.Signal(syscall.SIGINT) }
