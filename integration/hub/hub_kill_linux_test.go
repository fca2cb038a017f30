//go:build long

package hub

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"gaiad/integration/internal/harness"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/internal/proc"
	"gaiad/internal/testkit"
)

// TestHubSurvivesAKillAtEveryStep kills the daemon right after its first change to a folder, then after its
// second, and so on until the command gets through. Each time the next daemon must find a whole version.
func TestHubSurvivesAKillAtEveryStep(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, method, route, body string
		before                    []string // the versions installed first, in order
		outcomes                  []string // the version and the previous one: before the change, then after it
	}{
		{"first install", "POST", "/install", `{"version": "1.0.0"}`, nil, []string{"", "1.0.0/"}},
		{"upgrade", "POST", "/install", `{"version": "3.0.0"}`, []string{"1.0.0", "2.0.0"}, []string{"2.0.0/1.0.0", "3.0.0/2.0.0"}},
		{"failed upgrade", "POST", "/install", `{"version": "4.0.0"}`, []string{"1.0.0"}, []string{"1.0.0/"}},
		{"rollback", "POST", "/rollback", "", []string{"1.0.0", "2.0.0"}, []string{"2.0.0/1.0.0", "1.0.0/2.0.0"}},
		{"uninstall", "DELETE", "", "", []string{"1.0.0", "2.0.0"}, []string{"2.0.0/1.0.0", ""}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s := harness.NewScratchOf(t, harness.ReleaseProgram(t))
			h, gaia := s.Hub(), s.Agent("gaia")
			for _, version := range []string{"1.0.0", "2.0.0", "3.0.0"} {
				h.Publish("gaia", version, agentscript.Behaviour{})
			}
			h.Publish("gaia", "4.0.0", agentscript.Behaviour{APIVersion: "3.0"})
			s.Start()
			var seen []string
			for step, killed := 1, true; killed && !t.Failed(); step++ {
				if len(seen) == 0 || seen[len(seen)-1] != c.outcomes[0] {
					gaia.Reinstall(c.before)
				}
				_ = os.RemoveAll(s.HubWork() + "/gaia/download") // so that each round takes the same steps
				killed = killAtStep(t, s.Record().PID, step, func() { gaia.Change(c.method, c.route, c.body) })
				s.Start()
				outcome := gaia.WholeVersion()
				if !slices.Contains(c.outcomes, outcome) {
					t.Errorf("after a kill at step %d there is %q:\n%s", step, outcome, s.AgentFiles())
				}
				seen = append(seen, outcome)
			}
			t.Logf("%d steps", len(seen)-1)
			if len(seen) < 6 || seen[len(seen)-1] != c.outcomes[len(c.outcomes)-1] {
				t.Errorf("the outcomes were %q", seen)
			}
		})
	}
}

// killAtStep traces the daemon while work runs, and kills it once it has made, renamed or removed
// something step times. It reports whether it got that far. Either way the daemon is dead afterwards.
func killAtStep(t *testing.T, pid, step int, work func()) (killed bool) {
	attached, ended := make(chan error), make(chan bool)
	go func() {
		runtime.LockOSThread() // a tracer is a thread
		defer runtime.UnlockOSThread()
		err := traceThreads(pid)
		attached <- err
		if err == nil {
			ended <- killAfterChanges(pid, step)
		}
	}()
	if err := <-attached; errors.Is(err, unix.EPERM) && os.Getenv("GAIAD_TEST_NEED_TOOLS") == "" {
		t.Skip("ptrace is not allowed here")
	} else if err != nil {
		t.Fatal(err)
	}
	daemon, _ := proc.Find(pid)
	work()
	_ = daemon.Kill()
	killed = <-ended
	daemon.EndsWithin(testkit.Patience)
	return killed
}

func traceThreads(pid int) error {
	for traced, more := map[int]bool{}, true; more; {
		more = false
		threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
		for _, thread := range threads {
			id, _ := strconv.Atoi(thread.Name())
			if traced[id] {
				continue
			}
			_, _, failure := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_SEIZE, uintptr(id), 0, unix.PTRACE_O_TRACESYSGOOD|unix.PTRACE_O_TRACECLONE, 0, 0)
			if failure != 0 && id == pid { // a later thread may be traced already, through the one that made it
				return failure
			}
			_ = unix.PtraceInterrupt(id)
			traced[id], more = true, true
		}
	}
	return nil
}

// killAfterChanges runs the traced threads until they are gone. The daemon leads its own process group.
func killAfterChanges(pid, steps int) (killed bool) {
	changing := map[int]bool{}
	for {
		var status unix.WaitStatus
		thread, err := unix.Wait4(-pid, &status, unix.WALL, nil)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil || (thread == pid && !status.Stopped()) {
			return steps <= 0
		}
		signal := 0
		switch stop := status.StopSignal(); {
		case stop == unix.SIGTRAP|0x80:
			var call struct { // ptrace_syscall_info
				op    uint8
				_     [23]byte
				value int64 // its number on entry, and its result on exit
			}
			_, _, _ = unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(thread), unsafe.Sizeof(call), uintptr(unsafe.Pointer(&call)), 0, 0)
			if call.op == unix.PTRACE_SYSCALL_INFO_EXIT && changing[thread] && call.value == 0 {
				steps--
				if steps == 0 {
					_ = unix.Kill(pid, unix.SIGKILL)
				}
			}
			changing[thread] = call.op == unix.PTRACE_SYSCALL_INFO_ENTRY &&
				slices.Contains([]int64{unix.SYS_MKDIRAT, unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2, unix.SYS_UNLINKAT}, call.value)
		case stop != unix.SIGTRAP:
			signal = int(stop)
		}
		_ = unix.PtraceSyscall(thread, max(signal, 0))
	}
}
