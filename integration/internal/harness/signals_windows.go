package harness

import (
	"testing"

	"gaiad/internal/proc"
)

func Freeze(t testing.TB, _ proc.Process) (thaw func()) {
	t.Skip("not on windows: there is no SIGSTOP")
	return nil
}

func PressCtrlC(t testing.TB, _ proc.Process) { t.Skip("not on windows: there is no SIGINT") }
