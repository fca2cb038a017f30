package hardware

import (
	"testing"

	"golang.org/x/sys/unix"

	"gaiad/internal/testkit"
)

func TestRaiseLockLimit(t *testing.T) {
	var limit unix.Rlimit
	testkit.Check(t, unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit))
	testkit.Check(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: 0, Max: limit.Max}))
	RaiseLockLimit()
	testkit.Check(t, unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit))
	testkit.Equal(t, "the soft limit", limit.Cur, limit.Max)
}
