package proc

import (
	"syscall"
	"testing"

	"gaiad/internal/testkit"
)

func TestAProcessIsNotTakenForDeadWhenDescriptorsRunOut(t *testing.T) {
	child, _ := startChild(t)
	var limit syscall.Rlimit
	testkit.Check(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	testkit.Check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: limit.Max}))
	_, findErr := Find(child.PID)
	alive := child.Alive()
	testkit.Check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit))

	testkit.ErrorContains(t, findErr, "too many open files")
	testkit.Equal(t, "alive", alive, true)
}
