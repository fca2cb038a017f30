package proc

import (
	"context"
	"regexp"
	"runtime"
	"syscall"
	"testing"

	"gaiad/internal/testkit"
)

func TestAProcessIsNotTakenForDeadWhenDescriptorsRunOut(t *testing.T) {
	child, _ := startChild(t)
	testkit.WithoutDescriptors(t, func() {
		_, err := Find(child.PID)
		testkit.ErrorContains(t, err, "too many open files")
		testkit.Equal(t, "alive", child.Alive(), true)
	})
}

func TestAnExitIsNoticedThoughDescriptorsHadRunOutAtThatMoment(t *testing.T) {
	child, _ := startChild(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	returned := make(chan bool, 1)
	go func() { returned <- child.waitNatively(ctx) }()
	testkit.Eventually(t, "the wait has begun", func() bool {
		stacks := make([]byte, 1<<20)
		return regexp.MustCompile(`runtime_pollWait(.+\n)+.*waitNatively`).Match(stacks[:runtime.Stack(stacks, true)])
	})
	testkit.WithoutDescriptors(t, func() {
		testkit.Check(t, syscall.Kill(child.PID, syscall.SIGKILL))
		testkit.Eventually(t, "the wait returns", func() bool { return len(returned) > 0 })
	})
	testkit.Equal(t, "it has ended", child.EndsWithin(testkit.Patience), true)
}
