package integration

import (
	"testing"

	"gaiad/internal/proc"
)

func freeze(t testing.TB, _ proc.Process) (thaw func()) {
	t.Skip("not on windows: there is no SIGSTOP")
	return nil
}

func pressCtrlC(t testing.TB, _ proc.Process) { t.Skip("not on windows: there is no SIGINT") }
