package lifecycle

import (
	"io"
	"strings"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"

	"gaiad/integration/internal/harness"
	"gaiad/internal/testkit"
)

// startFromJob runs `gaiad start` as a terminal or an editor would, in a job that ends with them, then ends the job.
func startFromJob(s *harness.Scratch, breakaway uint32) (daemonSurvived bool) {
	s.T.Helper()
	job, err := windows.CreateJobObject(nil, nil)
	testkit.Check(s.T, err)
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | breakaway
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	testkit.Check(s.T, err)

	// The shell is in the job before it reads its first command.
	s.Setenv("GAIAD=" + s.Program)
	cmd := s.CommandOf(s.Getenv("ComSpec"), "/d")
	commands, err := cmd.StdinPipe()
	testkit.Check(s.T, err)
	shell := s.Begin(cmd)
	handle, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE, false, uint32(shell.Process.PID))
	testkit.Check(s.T, err)
	testkit.Check(s.T, windows.AssignProcessToJobObject(job, handle))
	testkit.Check(s.T, windows.CloseHandle(handle))
	_, err = io.WriteString(commands, "\"%GAIAD%\" start\r\n")
	testkit.Check(s.T, err)
	testkit.Eventually(s.T, "the daemon has started", func() bool { return strings.Contains(shell.Stdout.String(), "gaiad started") })

	daemon := s.Process(s.Record().PID)
	testkit.Check(s.T, windows.CloseHandle(job))
	shell.Wait()
	return !daemon.EndsWithin(2 * time.Second)
}

func TestTheDaemonLeavesItsLaunchersJobIfThatIsAllowed(t *testing.T) {
	t.Parallel()
	testkit.Equal(t, "it outlives a job that lets go", startFromJob(harness.NewScratch(t), windows.JOB_OBJECT_LIMIT_BREAKAWAY_OK), true)
	testkit.Equal(t, "it outlives one that does not", startFromJob(harness.NewScratch(t), 0), false)
}
