package lifecycle

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"gaiad/client"
	"gaiad/integration/internal/harness"
	"gaiad/internal/testkit"
)

// These tests put the daemon and its commands in the surroundings that real machines have.

func TestACommandInASandboxLeavesAHealthyDaemonAlone(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	unshare := harness.NeedTool(t, "unshare", "install util-linux")
	for name, flags := range map[string][]string{"network": {"-rn"}, "network and processes": {"-rnpf", "--mount-proc"}} {
		for _, command := range []string{"start", "stop", "restart"} {
			t.Run(name+"/"+command, func(t *testing.T) {
				t.Parallel()
				s := harness.NewScratch(t)
				if err := s.CommandOf(unshare, append(flags, "true")...).Run(); err != nil {
					t.Skip("this system allows no such namespace:", err)
				}
				record := s.Start()
				got := s.Begin(s.CommandOf(unshare, slices.Concat(flags, []string{s.Program, command})...)).Wait()
				testkit.Equal(t, "the exit code", got.Code, 1)
				testkit.Contains(t, got.Stderr, "is running, but cannot be reached from here", "sandbox")
				testkit.Equal(t, "the daemon", s.Start(), record)
			})
		}
	}
}

func TestNothingKeepsTheStartersFilesOrWorkingDirectory(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	server := s.InstallLemonade(harness.PinnedLemonade)
	flock, lock := harness.NeedTool(t, "flock", "install util-linux"), filepath.Join(s.Dir, "lock")
	for _, turn := range []string{"first", "second"} {
		got := s.Begin(s.CommandOf(flock, "-n", lock, s.Program, "lemonade", "start")).Wait()
		testkit.Equal(t, "the exit code of the "+turn, got.Code, 0)
	}
	for name, pid := range map[string]int{"the daemon": s.Record().PID, "Lemonade": server.State().PID} {
		dir, err := os.Readlink(fmt.Sprintf("/proc/%d/cwd", pid))
		testkit.Check(t, err)
		testkit.Equal(t, name+" is in the starter's folder", dir == s.Dir, false)
	}
}

func TestARelativeHomeKeepsItsMeaning(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.Setenv("GAIA_HOME=" + filepath.Join(s.Dir, "relative"))
	gaia := s.InstallAgent("gaia")
	start := s.Command("start")
	start.Env = append(start.Env, "GAIA_HOME=relative")
	testkit.Equal(t, "the exit code", s.Begin(start).Wait().Code, 0)
	gaia.Ensure()
	testkit.Equal(t, "an agent's GAIA_HOME", gaia.Self().Env["GAIA_HOME"], filepath.Join(s.Dir, "relative"))
}

func TestRestartKeepsTheOldDaemonIfANewOneCouldNotStart(t *testing.T) {
	t.Parallel()
	readOnly := `mount --bind "$0" "$0" && mount -o remount,ro,bind "$0" && exec "$@"`
	for name, test := range map[string]struct {
		under func(*harness.Scratch) []string
		want  string
	}{
		"a bad variable": {func(*harness.Scratch) []string { return []string{"env", "GAIA_DAEMON_IDLE_EXIT_MINUTES=soon"} }, "GAIA_DAEMON_IDLE_EXIT_MINUTES"},
		"no room":        {func(*harness.Scratch) []string { return []string{"prlimit", "--fsize=100"} }, "free some disk space"},
		"a read-only home": {func(s *harness.Scratch) []string {
			return []string{"unshare", "-rm", "sh", "-c", readOnly, s.Paths.Root}
		}, "read-only"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := harness.NewScratch(t)
			record := s.Start()
			under := test.under(s)
			if err := s.CommandOf(under[0], append(under[1:], "true")...).Run(); err != nil {
				t.Skip("this system cannot stage that:", err)
			}
			got := s.Begin(s.CommandOf(under[0], append(under[1:], s.Program, "restart")...)).Wait()
			testkit.Equal(t, "the exit code", got.Code, 1)
			testkit.Contains(t, got.Stderr, "nothing was restarted", test.want)
			testkit.Equal(t, "the daemon", s.Start(), record)
		})
	}
}

func TestAgentsStartAfterTheProgramFileHasChanged(t *testing.T) {
	t.Parallel()
	for name, replacement := range map[string]string{"removed": "", "replaced by a broken one": "#!/bin/sh\nexit 1\n"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := harness.NewScratch(t)
			s.InstallAgent("gaia")
			program := filepath.Join(s.Dir, "bin", "gaiad")
			s.Install(s.Program, program)
			testkit.Equal(t, "the exit code", s.Begin(s.CommandOf(program, "start")).Wait().Code, 0)
			testkit.Check(t, os.Remove(program))
			if replacement != "" {
				testkit.Check(t, os.WriteFile(program, []byte(replacement), 0o700))
			}
			testkit.Equal(t, "an installed agent", s.Agent("gaia").Ensure().Condition, client.AgentRunning)
			testkit.Equal(t, "the built-in one", s.Agent("assistant").Ensure().Condition, client.AgentRunning)
		})
	}
}

func TestIdleConnectionsAreClosedBeforeDescriptorsRunOut(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.Begin(s.CommandOf(harness.NeedTool(t, "prlimit", "install util-linux"), "--nofile=200", s.Program, "start")).Wait()
	for range 300 {
		keepsItsConnection := &http.Client{Transport: &http.Transport{}, Timeout: testkit.Patience}
		t.Cleanup(keepsItsConnection.CloseIdleConnections)
		response, err := keepsItsConnection.Do(s.Request(http.MethodGet, "/daemon/v1/status", ""))
		testkit.Check(t, err)
		_, err = io.Copy(io.Discard, response.Body)
		testkit.Check(t, errors.Join(err, response.Body.Close()))
	}
	s.Must("status")
}

func TestAConsoleThatBlocksHoldsUpNothing(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	screen, console, err := os.Pipe()
	testkit.Check(t, err)
	defer console.Close()
	defer screen.Close()
	go func() { _, _ = console.Write(make([]byte, 1<<20)) }()
	_, err = screen.Read(make([]byte, 1)) // the pipe is full once that write has begun
	testkit.Check(t, err)

	serve := s.Command("serve")
	serve.Stderr = console
	testkit.Check(t, serve.Start())
	defer func() { _ = serve.Process.Kill() }()
	s.AwaitLog("daemon.started", "lemonade.skipped")
	s.TakeSlot(`{"model":"m"}`)()
	s.Must("stop")
	testkit.Check(t, serve.Wait())
}
