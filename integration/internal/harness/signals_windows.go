package harness

import (
	"slices"

	"github.com/shirou/gopsutil/v3/process"

	"testing"

	"gaiad/internal/proc"
	"gaiad/internal/testkit"
)

func Freeze(t testing.TB, _ proc.Process) (thaw func()) {
	t.Skip("not on windows: there is no SIGSTOP")
	testkit.Eventually(t, "it has stopped", func() bool {
		status, _ := (&process.Process{Pid: int32(p.PID)}).Status()
		return slices.Contains(status, process.Stop) || !p.Alive()
	})
	return nil
}

func PressCtrlC(t testing.TB, _ proc.Process) { t.Skip("not on windows: there is no SIGINT") }
