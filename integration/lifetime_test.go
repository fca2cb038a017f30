package integration

import (
	"context"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"gaiad/client"
	"gaiad/internal/logfile"
	"gaiad/internal/testkit"
)

func inRealTime(t *testing.T, length string) {
	if testing.Short() {
		t.Skip("takes " + length + " of real time")
	}
}

func TestAScratchHomeExitsWhenIdleUnlessItIsHeld(t *testing.T) {
	inRealTime(t, "a minute")
	held, everyday, idle := newScratch(t), newScratch(t), newScratch(t)
	for _, s := range []*scratch{held, everyday, idle} {
		if s.setenv("GAIA_DAEMON_IDLE_EXIT_MINUTES=1"); s != everyday {
			s.setenv("GAIA_HOME=" + filepath.Join(s.dir, "scratch"))
		}
		s.must("start-agent", "assistant")
	}
	release, err := held.client().HoldLease(context.Background(), "the test")
	testkit.Check(t, err)
	defer release()
	daemon := idle.process(idle.record().PID)
	t.Parallel() // only now, so that the minute passes while other tests run

	testkit.Equal(t, "the idle daemon exits", daemon.EndsWithin(time.Minute+testkit.Patience), true)
	testkit.Contains(t, idle.log(), "nobody has used this home")
	held.call(http.MethodGet, "/daemon/v1/status", "").want(200)
	everyday.agent("assistant").await(client.AgentRunning)
}

// orphanScenario runs in a process namespace of its own, since the command looks at every process that it can see.
const orphanScenario = `
GAIA_HOME=$PWD/kept "$0" start
pid=$(GAIA_HOME=$PWD/gone "$0" start | sed 's/.*pid \([0-9]*\).*/\1/')
kill -STOP "$pid"; rm -rf gone
"$0" kill --daemons | sed 's/^/young: /'
until "$0" kill --daemons | grep ended; do sleep 2; done
"$0" kill --daemons | sed 's/^/after: /'
GAIA_HOME=$PWD/kept "$0" status >/dev/null && echo "the other one still serves"
`

func TestKillEndsOnlyDaemonsWhoseHomeHasBeenGoneForTwoMinutes(t *testing.T) {
	inRealTime(t, "two minutes")
	isolate := []string{"--user", "--map-root-user", "--pid", "--fork", "--kill-child", "--mount-proc"}
	if exec.Command("unshare", append(isolate, "true")...).Run() != nil {
		t.Skip("this machine gives no process namespace, without which the command could end other people's daemons")
	}
	s := newScratch(t)
	scenario := s.begin(s.commandOf("unshare", append(isolate, "sh", "-ec", orphanScenario, s.program)...))
	t.Parallel()
	scenario.process.EndsWithin(2 * time.Minute)
	got := scenario.wait()
	testkit.Equal(t, "errors", got.stderr, "")
	testkit.Equal(t, "daemons left running, at first and afterwards", strings.Count(got.stdout, "left running"), 3)
	testkit.Contains(t, got.stdout, "gone/host  ended", "the other one still serves")
}

func TestKillLemonadeIsNotTakenForACrash(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	server := s.installLemonade(pinnedLemonade)
	s.must("lemonade", "start")
	process := s.process(server.state().PID)
	testkit.Contains(t, s.must("kill", "--lemonade"), "Lemonade stopped")
	testkit.Equal(t, "it lives", process.Alive(), false)
	testkit.Equal(t, "a crash is logged", strings.Contains(s.log(), "crashed"), false)
	testkit.Contains(t, s.must("kill", "--lemonade"), "not running")
}

func TestLemonadesOwnCopyOfItsLogIsCappedToo(t *testing.T) {
	t.Parallel()
	onlyOn(t, "only there does it keep one", "linux")
	s := newScratch(t)
	s.setenv("XDG_RUNTIME_DIR=" + s.dir)
	s.installLemonade(pinnedLemonade)
	s.must("lemonade", "start")
	log := testkit.WriteFile(t, filepath.Join(s.dir, "lemonade", "lemonade-server.log"), strings.Repeat("x", logfile.MaxSize+1))
	testkit.Eventually(t, "it is cut", func() bool { info, err := os.Stat(log); return err == nil && info.Size() < logfile.MaxSize })
}

func TestWithNoRoomToWriteNothingIsLostAndTheDaemonServesOn(t *testing.T) {
	t.Parallel()
	onlyOn(t, "it uses prlimit", "linux")
	s := newScratch(t)
	s.must("config", "set", "default_model", "kept")
	s.must("start-agent", "assistant")
	pid := strconv.Itoa(s.record().PID)
	prlimit := needTool(t, "prlimit", "install util-linux")

	refused := s.begin(s.commandOf(prlimit, "--fsize=0", s.program, "config", "set", "default_model", "lost")).wait()
	testkit.Equal(t, "exit code", refused.code, 1)
	testkit.Contains(t, refused.stderr, "config.json")
	testkit.Equal(t, "the setting", s.must("config", "get", "default_model"), "kept\n")

	testkit.Check(t, exec.Command(prlimit, "--fsize=0", "--pid", pid).Run())
	s.takeSlot(`{"model":"m"}`)()
	s.must("stop-agent", "assistant")
	s.fails(1, []string{"start-agent", "assistant"}, "token file")
	testkit.Contains(t, testkit.ReadFile(t, s.paths.InHost("sidecars.json")), `"agent_id": "assistant"`) // whole, though out of date
}
