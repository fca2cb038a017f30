//go:build long

package long

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"gaiad/integration/internal/harness"
	"gaiad/internal/proc"
	"gaiad/internal/testkit"
)

// diskVariable names the tmpfs of a test that runs in namespaces of its own.
const diskVariable = "GAIAD_TEST_DISK"

// ranIsolated runs one seed in a new process with its own mounts, processes and network, unless this is that process.
// There it can fill a disk, and a stale pid or port never belongs to another test.
func ranIsolated(t *testing.T, seed uint64) bool {
	if disk := os.Getenv(diskVariable); disk != "" {
		testkit.Check(t, unix.Mount("tmpfs", disk, "tmpfs", 0, roomyDisk))
		raiseLoopback(t)
		return false
	}
	isolate := strings.Fields("--map-root-user --mount --net --pid --fork --kill-child --mount-proc")
	if output, err := exec.Command("unshare", append(isolate, "true")...).CombinedOutput(); err != nil {
		t.Logf("no disk is filled, as this machine gives no namespaces: %v %s", err, output)
		return false
	}
	harness.GaiadProgram(t)
	harness.Standin(t, "lemond")
	programs, disk := filepath.Dir(harness.Standin(t, "agent")), t.TempDir()
	again := exec.Command("unshare", slices.Concat(isolate, []string{
		"sh", "-c", `"$@"; exit $?`, "sh", // as process 1, the shell collects the orphans
		os.Args[0], "-test.v", "-test.run=^TestChaos$", "-test.timeout=" + flag.Lookup("test.timeout").Value.String(),
		fmt.Sprint("-chaos.seed=", seed), fmt.Sprint("-chaos.faults=", *chaosFaults), "-chaos.only=" + *chaosOnly,
	})...)
	again.Env = append(os.Environ(), diskVariable+"="+disk, "TMPDIR="+disk, "GOTMPDIR="+disk, "GAIAD_TEST_PROGRAMS="+programs)
	again.Stdout = t.Output()
	again.Stderr = again.Stdout
	again.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} // as when this process times out
	runtime.LockOSThread()                                               // that signal follows the thread
	defer runtime.UnlockOSThread()
	testkit.Check(t, again.Run())
	return true
}

func raiseLoopback(t *testing.T) {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	testkit.Check(t, err)
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	testkit.Check(t, err)
	request.SetUint16(unix.IFF_UP)
	testkit.Check(t, unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request))
}

// shortageFaults take away descriptors or disk space for a moment.
func (c *chaos) shortageFaults() map[string]func() {
	faults := map[string]func(){"run out of descriptors": c.exhaustDescriptors}
	if os.Getenv(diskVariable) != "" {
		faults["fill the disk"] = c.fillDisk
	}
	return faults
}

// exhaustDescriptors leaves the daemon none to open, or a few.
func (c *chaos) exhaustDescriptors() {
	daemon := c.daemon()
	open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", daemon.PID))
	testkit.Check(c.T, err)
	var usual unix.Rlimit
	testkit.Check(c.T, unix.Prlimit(daemon.PID, unix.RLIMIT_NOFILE, nil, &usual))
	short := unix.Rlimit{Cur: uint64(oneOf(c, 0, len(open)+c.random.IntN(8))), Max: usual.Max}
	testkit.Check(c.T, unix.Prlimit(daemon.PID, unix.RLIMIT_NOFILE, &short, nil))
	oneOf(c, func() {}, func() { _ = c.pick(isSidecar).Kill() }, func() { _ = c.pick(proc.Process.IsLemonade).Kill() })()
	time.Sleep(time.Duration(c.random.IntN(150)) * time.Millisecond)
	testkit.Check(c.T, unix.Prlimit(daemon.PID, unix.RLIMIT_NOFILE, &usual, nil))
}

const roomyDisk = "size=512m"

// fillDisk shrinks the disk first, so that filling it is quick. Then it makes gaiad write.
func (c *chaos) fillDisk() {
	disk := os.Getenv(diskVariable)
	var space unix.Statfs_t
	testkit.Check(c.T, unix.Statfs(disk, &space))
	const slack = 4 << 20
	used := int64(space.Blocks-space.Bfree) * space.Bsize
	testkit.Check(c.T, unix.Mount("", disk, "", unix.MS_REMOUNT, fmt.Sprint("size=", used+slack)))
	filler, err := os.Create(filepath.Join(disk, "filler"))
	testkit.Check(c.T, err)
	for block := make([]byte, 1<<20); err == nil; {
		_, err = filler.Write(block)
	}
	testkit.Equal(c.T, "the disk is full", errors.Is(err, syscall.ENOSPC), true)
	defer func() {
		testkit.Check(c.T, errors.Join(filler.Close(), os.Remove(filler.Name()), unix.Mount("", disk, "", unix.MS_REMOUNT, roomyDisk)))
	}()

	_ = c.write(c.T.Context(), c.Record())
	oneOf(c,
		func() { _ = c.pick(isSidecar).Kill() },
		func() { _ = c.pick(proc.Process.IsLemonade).Kill() },
		func() { c.Run("restart") },
		func() { c.Run("stop") },
		func() { c.killDaemon(); c.Run("start") },
		func() { c.Run("schedule", oneOf(c, "pause", "resume"), "tea") },
		func() { c.Run("openai", "key", "create", "another"); c.Run("openai", "key", "revoke", "another") },
	)()
	time.Sleep(time.Duration(c.random.IntN(100)) * time.Millisecond)
}
