package setup

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

// A copy is the hard case: the daemon, its keeper and its agent then run under that name too.
func TestACopyNamedGaiaServesTheTerminalUI(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.InstallLemonade(harness.PinnedLemonade).Set(script.Behaviour{Models: []script.Model{{ID: "tiny", Labels: []string{"chat"}, Downloaded: true}}})
	gaia := *s
	gaia.Program = filepath.Join(s.Dir, "bin", harness.ExeName("gaia"))
	s.Install(s.Program, gaia.Program)

	testkit.Contains(t, gaia.Must("daemon", "status"), "not running") // GAIA's exit code
	gaia.Must("daemon", "start")
	args, _ := s.Process(s.Record().PID).Args()
	testkit.Equal(t, "the command line", strings.Join(args, " "), gaia.Program+" serve -m gaia.daemon")
	gaia.Must("daemon", "start-agent", "assistant")
	testkit.Equal(t, "the run's end", s.Agent("assistant").Query("Hello").Last().Type, "final")

	testkit.Contains(t, gaia.Must("hub", "--help"), "gaia hub")
	testkit.Contains(t, gaia.Must("--version"), "gaiad ")
	for _, verb := range []string{"chat", "uninstall"} {
		gaia.Fails(2, []string{verb, "--purge"}, "has no `gaia "+verb+"`", "Python")
	}
	gaia.Must("daemon", "stop")
	testkit.Equal(t, "processes after the stop", len(s.Processes()), 0)
}

func TestRestartMovesToABinaryThatReplacedTheRunningOne(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	built := s.Program
	s.Program = filepath.Join(s.Dir, "bin", harness.ExeName("gaiad"))
	s.Install(built, s.Program)
	old := s.Start()

	// Windows lets a running program be renamed, and nothing else.
	testkit.Check(t, os.Rename(s.Program, s.Program+".old"))
	if runtime.GOOS != "windows" {
		testkit.Check(t, os.Remove(s.Program+".old"))
	}
	s.Install(built, s.Program)
	s.Agent("assistant").Ensure()
	s.Must("restart")

	testkit.Equal(t, "the daemon is a new one", s.Record().PID != old.PID, true)
	running, err := s.Process(s.Record().PID).Exe()
	testkit.Check(t, err)
	testkit.Equal(t, "its program", running, s.Program)
	testkit.Eventually(t, "nothing runs the old program", func() bool { return os.RemoveAll(s.Program+".old") == nil })
}
