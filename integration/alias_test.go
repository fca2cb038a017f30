package integration

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

// A copy is the hard case: the daemon, its keeper and its agent then run under that name too.
func TestACopyNamedGaiaServesTheTerminalUI(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.installLemonade(pinnedLemonade).set(script.Behaviour{Models: []script.Model{{ID: "tiny", Labels: []string{"chat"}, Downloaded: true}}})
	gaia := *s
	gaia.program = filepath.Join(s.dir, "bin", exeName("gaia"))
	s.install(s.program, gaia.program)

	testkit.Contains(t, gaia.must("daemon", "status"), "not running") // GAIA's exit code
	gaia.must("daemon", "start")
	args, _ := s.process(s.record().PID).Args()
	testkit.Equal(t, "the command line", strings.Join(args, " "), gaia.program+" serve -m gaia.daemon")
	gaia.must("daemon", "start-agent", "assistant")
	testkit.Equal(t, "the run's end", s.agent("assistant").query("Hello").last().Type, "final")

	testkit.Contains(t, gaia.must("hub", "--help"), "gaia hub")
	testkit.Contains(t, gaia.must("--version"), "gaiad ")
	for _, verb := range []string{"chat", "uninstall"} {
		gaia.fails(2, []string{verb, "--purge"}, "has no `gaia "+verb+"`", "Python")
	}
	gaia.must("daemon", "stop")
	testkit.Equal(t, "processes after the stop", len(s.processes()), 0)
}

func TestRestartMovesToABinaryThatReplacedTheRunningOne(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	built := s.program
	s.program = filepath.Join(s.dir, "bin", exeName("gaiad"))
	s.install(built, s.program)
	old := s.start()

	// Windows lets a running program be renamed, and nothing else.
	testkit.Check(t, os.Rename(s.program, s.program+".old"))
	if runtime.GOOS != "windows" {
		testkit.Check(t, os.Remove(s.program+".old"))
	}
	s.install(built, s.program)
	s.agent("assistant").ensure()
	s.must("restart")

	testkit.Equal(t, "the daemon is a new one", s.record().PID != old.PID, true)
	running, err := s.process(s.record().PID).Exe()
	testkit.Check(t, err)
	testkit.Equal(t, "its program", running, s.program)
	testkit.Eventually(t, "nothing runs the old program", func() bool { return os.RemoveAll(s.program+".old") == nil })
}
