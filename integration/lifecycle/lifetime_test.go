package lifecycle

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"gaiad/integration/internal/harness"
	"gaiad/internal/logfile"
	"gaiad/internal/testkit"
)

func TestKillLemonadeIsNotTakenForACrash(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	server := s.InstallLemonade(harness.PinnedLemonade)
	s.Must("lemonade", "start")
	process := s.Process(server.State().PID)
	testkit.Contains(t, s.Must("kill", "--lemonade"), "Lemonade stopped")
	testkit.Equal(t, "it lives", process.Alive(), false)
	testkit.Equal(t, "a crash is logged", strings.Contains(s.Log(), "crashed"), false)
	testkit.Contains(t, s.Must("kill", "--lemonade"), "not running")
}

func TestLemonadesOwnCopyOfItsLogIsCappedToo(t *testing.T) {
	t.Parallel()
	harness.OnlyOn(t, "only there does it keep one", "linux")
	s := harness.NewScratch(t)
	s.Setenv("XDG_RUNTIME_DIR=" + s.Dir)
	s.InstallLemonade(harness.PinnedLemonade)
	s.Must("lemonade", "start")
	log := testkit.WriteFile(t, filepath.Join(s.Dir, "lemonade", "lemonade-server.log"), strings.Repeat("x", logfile.MaxSize+1))
	testkit.Eventually(t, "it is cut", func() bool { info, err := os.Stat(log); return err == nil && info.Size() < logfile.MaxSize })
}

func TestWithNoRoomToWriteNothingIsLostAndTheDaemonServesOn(t *testing.T) {
	t.Parallel()
	harness.OnlyOn(t, "it uses prlimit", "linux")
	s := harness.NewScratch(t)
	s.Must("config", "set", "default_model", "kept")
	s.Must("start-agent", "assistant")
	pid := strconv.Itoa(s.Record().PID)
	prlimit := harness.NeedTool(t, "prlimit", "install util-linux")

	refused := s.Begin(s.CommandOf(prlimit, "--fsize=0", s.Program, "config", "set", "default_model", "lost")).Wait()
	testkit.Equal(t, "exit code", refused.Code, 1)
	testkit.Contains(t, refused.Stderr, "config.json")
	testkit.Equal(t, "the setting", s.Must("config", "get", "default_model"), "kept\n")

	testkit.Check(t, exec.Command(prlimit, "--fsize=0", "--pid", pid).Run())
	s.TakeSlot(`{"model":"m"}`)()
	s.Must("stop-agent", "assistant")
	s.Fails(1, []string{"start-agent", "assistant"}, "token file")
	testkit.Contains(t, testkit.ReadFile(t, s.Paths.InHost("sidecars.json")), `"agent_id": "assistant"`) // whole, though out of date
}
