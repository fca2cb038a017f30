package integration

import (
	"io"
	"strings"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"

	"gaiad/internal/testkit"
)

// startFromJob runs `gaiad start` as a terminal or an editor would, in a job that ends with them, then ends the job.
func (s *scratch) startFromJob(breakaway uint32) (daemonSurvived bool) {
	s.t.Helper()
	job, err := windows.CreateJobObject(nil, nil)
	testkit.Check(s.t, err)
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | breakaway
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	testkit.Check(s.t, err)

	// The shell is in the job before it reads its first command.
	s.setenv("GAIAD=" + s.program)
	cmd := s.commandOf(s.getenv("ComSpec"), "/d")
	commands, err := cmd.StdinPipe()
	testkit.Check(s.t, err)
	shell := s.begin(cmd)
	handle, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE, false, uint32(shell.process.PID))
	testkit.Check(s.t, err)
	testkit.Check(s.t, windows.AssignProcessToJobObject(job, handle))
	testkit.Check(s.t, windows.CloseHandle(handle))
	_, err = io.WriteString(commands, "\"%GAIAD%\" start\r\n")
	testkit.Check(s.t, err)
	testkit.Eventually(s.t, "the daemon has started", func() bool { return strings.Contains(shell.stdout.String(), "gaiad started") })

	daemon := s.process(s.record().PID)
	testkit.Check(s.t, windows.CloseHandle(job))
	shell.wait()
	return !daemon.EndsWithin(2 * time.Second)
}

func TestTheDaemonLeavesItsLaunchersJobIfThatIsAllowed(t *testing.T) {
	t.Parallel()
	testkit.Equal(t, "it outlives a job that lets go", newScratch(t).startFromJob(windows.JOB_OBJECT_LIMIT_BREAKAWAY_OK), true)
	testkit.Equal(t, "it outlives one that does not", newScratch(t).startFromJob(0), false)
}
