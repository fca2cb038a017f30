package scheduler

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"gaiad/internal/proc"
	"gaiad/internal/testkit"
)

// startAs runs a process with the given command line, which does nothing until it is stopped.
func startAs(t *testing.T, env []string, args ...string) (pid int, stop func()) {
	if runtime.GOOS == "windows" {
		t.Skip("there a program cannot choose its first argument")
	}
	cmd := exec.Command(os.Args[0])
	cmd.Args, cmd.Env = args, append([]string{"GAIAD_TEST_IDLE=1"}, env...)
	_, err := cmd.StdinPipe()
	testkit.Check(t, err)
	out, err := cmd.StdoutPipe()
	testkit.Check(t, err)
	testkit.Check(t, cmd.Start())
	stop = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	t.Cleanup(stop)
	_, err = bufio.NewReader(out).ReadString('\n')
	testkit.Check(t, err)
	return cmd.Process.Pid, stop
}

func init() {
	if os.Getenv("GAIAD_TEST_IDLE") != "" {
		fmt.Println("ready")
		_, _ = os.Stdin.Read(make([]byte, 1))
		os.Exit(0)
	}
}

func TestAScheduleDaemonThatTakesNoLock(t *testing.T) {
	gaia := []string{"/venv/bin/python3", "/venv/bin/gaia", "schedule", "daemon"}
	start := func(r *rig, text string) (scans *atomic.Int64) {
		scans = new(atomic.Int64)
		r.write(text)
		r.open()
		r.sync.gaia.search = func() proc.Process {
			scans.Add(1)
			return r.file.FindGAIAScheduler()
		}
		r.gaiaForReport.search = r.sync.gaia.search
		go r.Run()
		r.wait(10 * time.Second)
		return scans
	}
	t.Run("is waited for, and then replaced", func(t *testing.T) {
		inBubble(t, func(t *testing.T, r *rig) {
			start(r, everyMinute)
			pid, stop := startAs(t, []string{"HOME=" + r.paths.User}, gaia...)
			r.wait(time.Minute)
			r.want("m", "")
			testkit.Contains(t, r.Clock().Waiting, "gaia schedule daemon", fmt.Sprint(pid))
			r.write(everyMinute + "last_run = \"2000-01-01T00:01:05+00:00\"\n")
			stop()
			r.wait(time.Minute)
			r.want("m", "ok@00:02 ")
			testkit.Equal(t, "waiting", r.Clock().Waiting, "")
		})
	})
	t.Run("is looked for by status, and not while idle", func(t *testing.T) {
		inBubble(t, func(t *testing.T, r *rig) {
			scans := start(r, "[schedules.m]\ncron = '0 9 * * *'\nprompt = 'p'\n")
			before := scans.Load()
			startAs(t, []string{"HOME=" + r.paths.User}, gaia...)
			r.wait(5 * time.Minute)
			testkit.Equal(t, "scans while idle", scans.Load()-before, 0)
			testkit.Contains(t, r.Clock().Waiting, "gaia schedule daemon")
		})
	})
	t.Run("counts only if it serves this file", func(t *testing.T) {
		r := newRig(t)
		r.open()
		ours, elsewhere := "HOME="+r.paths.User, t.TempDir()
		found := func(want bool, env []string, args ...string) {
			pid, stop := startAs(t, env, args...)
			defer stop()
			testkit.Equal(t, fmt.Sprint(env, args), r.file.FindGAIAScheduler().PID == pid, want)
		}
		found(true, []string{ours}, "python", "-m", "gaia.cli", "schedule", "daemon")
		found(true, []string{ours, "GAIA_HOME=" + elsewhere}, "gaia", "schedule", "daemon")
		found(false, []string{"HOME=" + elsewhere}, gaia...)
		found(false, []string{ours}, "gaia", "schedule", "list")
		found(false, []string{ours}, "grep", "gaia", "schedule", "daemon")

		later, _ := startAs(t, []string{ours, "GAIA_HOME=" + elsewhere}, gaia...)
		testkit.WriteFile(t, filepath.Join(elsewhere, "schedules.lock"), fmt.Sprint(later))
		testkit.Equal(t, "one that has locked another home", r.file.FindGAIAScheduler().PID, 0)
	})
}
