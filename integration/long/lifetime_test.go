//go:build long

package long

import (
	"context"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gaiad/client"
	"gaiad/integration/internal/harness"
	"gaiad/internal/testkit"
)

func TestAScratchHomeExitsWhenIdleUnlessItIsHeld(t *testing.T) {
	held, everyday, idle := harness.NewScratch(t), harness.NewScratch(t), harness.NewScratch(t)
	for _, s := range []*harness.Scratch{held, everyday, idle} {
		s.Setenv("GAIA_DAEMON_IDLE_EXIT_MINUTES=1")
		if s != everyday {
			s.Setenv("GAIA_HOME=" + filepath.Join(s.Dir, "scratch"))
		}
		s.Must("start-agent", "assistant")
	}
	release, err := held.Client().HoldLease(context.Background(), "the test")
	testkit.Check(t, err)
	defer release()
	daemon := idle.Process(idle.Record().PID)
	t.Parallel() // only now, so that the minute passes while other tests run

	testkit.Equal(t, "the idle daemon exits", daemon.EndsWithin(time.Minute+testkit.Patience), true)
	idle.AwaitLog("nobody has used this home")
	held.Call(http.MethodGet, "/daemon/v1/status", "").Want(200)
	everyday.Agent("assistant").Await(client.AgentRunning)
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
	isolate := []string{"--user", "--map-root-user", "--pid", "--fork", "--kill-child", "--mount-proc"}
	if exec.Command("unshare", append(isolate, "true")...).Run() != nil {
		t.Skip("this machine gives no process namespace, without which the command could end other people's daemons")
	}
	s := harness.NewScratch(t)
	scenario := s.Begin(s.CommandOf("unshare", append(isolate, "sh", "-ec", orphanScenario, s.Program)...))
	t.Parallel()
	scenario.Process.EndsWithin(2 * time.Minute)
	got := scenario.Wait()
	testkit.Equal(t, "errors", got.Stderr, "")
	testkit.Equal(t, "daemons left running, at first and afterwards", strings.Count(got.Stdout, "left running"), 3)
	testkit.Contains(t, got.Stdout, "gone/host  ended", "the other one still serves")
}
