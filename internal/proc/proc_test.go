package proc

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"gaiad/internal/testkit"
)

// TestMain lets a test run this program as a child that lives until its stdin closes.
func TestMain(m *testing.M) {
	if os.Getenv("PROC_TEST_CHILD") != "" {
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	m.Run()
}

func startChild(t *testing.T, args ...string) (child Process, stdin io.Closer) {
	t.Helper()
	cmd := exec.Command(os.Args[0], args...)
	cmd.Env = append(os.Environ(), "PROC_TEST_CHILD=yes", "GORACE=atexit_sleep_ms=0")
	stdin, err := cmd.StdinPipe()
	testkit.Check(t, err)
	testkit.Check(t, cmd.Start())
	t.Cleanup(func() {
		_ = stdin.Close()
		_ = cmd.Wait()
	})
	child = Identify(cmd.Process.Pid)
	testkit.Eventually(t, "its arguments can be read", func() bool {
		seen, _ := child.Args()
		return slices.Equal(seen, cmd.Args)
	})
	return child, stdin
}

func TestAProcessIsKnownByPIDAndStart(t *testing.T) {
	child, stdin := startChild(t)
	reused := Process{PID: child.PID, StartID: "another"}
	testkit.Equal(t, "alive", child.Alive(), true)
	testkit.Equal(t, "an earlier process with its pid", reused.Alive(), false)
	testkit.Check(t, Stop(0, reused))
	testkit.Equal(t, "alive after the earlier one was stopped", child.Alive(), true)

	testkit.Check(t, stdin.Close())
	testkit.Check(t, child.Wait(t.Context()))
	testkit.Equal(t, "alive before its parent has waited for it", child.Alive(), false)
}

func TestStopEndsAProcess(t *testing.T) {
	child, _ := startChild(t)
	testkit.Check(t, Stop(0, child))
	testkit.Equal(t, "alive", child.Alive(), false)
}

func TestScanFindsDescendants(t *testing.T) {
	child, _ := startChild(t)
	self, err := Self()
	testkit.Check(t, err)
	table, err := Scan()
	testkit.Check(t, err)
	testkit.Equal(t, "ours include the child", slices.Contains(table.Descendants(self.Process), child), true)
	testkit.Equal(t, "the child's include us", slices.Contains(table.Descendants(child), self.Process), false)
}

func TestADaemonIsKnownByItsCommandLine(t *testing.T) {
	for line, want := range map[string]bool{
		"serve": true, "daemon serve": true, "-m gaia.daemon": true, "ask serve": false, "status": false,
	} {
		child, _ := startChild(t, strings.Fields(line)...)
		testkit.Equal(t, line, child.IsDaemon(), want)
	}
}

func TestListensOnNamesTheOwnerOfAPort(t *testing.T) {
	testkit.NotUnderWine(t, "it does not say which process has a socket")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Check(t, err)
	defer listener.Close()
	child, _ := startChild(t)
	for process, want := range map[Process]bool{Identify(os.Getpid()): true, child: false} {
		listens, err := process.ListensOn(t.Context(), listener.Addr().(*net.TCPAddr).Port)
		testkit.Check(t, err)
		testkit.Equal(t, fmt.Sprint("pid ", process.PID), listens, want)
	}
}
