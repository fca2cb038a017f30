package agents

import (
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"

	"gaiad/integration/internal/harness"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/internal/loopback"
	"gaiad/internal/proc"
	"gaiad/internal/testkit"
)

// troublesomeTree starts an agent that ignores SIGTERM, with children that try every way to outlive it.
func troublesomeTree(s *harness.Scratch) (a *harness.Agent, members []proc.Process) {
	a = s.InstallAgent("gaia").Set(agentscript.Behaviour{IgnoreStop: true})
	s.Start()
	members = []proc.Process{s.Process(*a.Ensure().PID), a.Spawn("stubborn"), a.Spawn("setsid,stubborn,orphan")}
	return a, members
}

func requireGone(t testing.TB, members []proc.Process) {
	t.Helper()
	for i, member := range members {
		if !member.EndsWithin(testkit.Patience) {
			t.Errorf("member %d (pid %d) survives", i, member.PID)
		}
	}
}

var treeEndings = map[string]func(s *harness.Scratch, leader proc.Process){
	"stopped":       func(s *harness.Scratch, _ proc.Process) { s.Must("stop-agent", "gaia") },
	"crashed":       func(s *harness.Scratch, leader proc.Process) { s.Kill(leader.PID) },
	"daemon killed": func(s *harness.Scratch, _ proc.Process) { s.Kill(s.Record().PID) },
}

func TestAProcessTreeEndsWithItsAgentOrItsDaemon(t *testing.T) {
	t.Parallel()
	for name, end := range treeEndings {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := harness.NewScratch(t)
			a, members := troublesomeTree(s)
			if runtime.GOOS != "darwin" {
				members = append(members, a.Spawn("setsid,stubborn,orphan,bare"))
			}
			end(s, members[0])
			requireGone(t, members)
		})
	}
}

// BenchmarkProcessTreeEnds runs from the cause until the last member has gone.
func BenchmarkProcessTreeEnds(b *testing.B) {
	for name, end := range treeEndings {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				s := harness.NewScratchOf(b, harness.ReleaseProgram(b))
				_, members := troublesomeTree(s)
				b.StartTimer()
				end(s, members[0])
				requireGone(b, members)
			}
		})
	}
}

func TestAProcessTreeEndsWhenItsKeeperIsKilled(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	_, members := troublesomeTree(s)
	s.Kill(harness.KeeperOf(t, members[0]).PID)
	requireGone(t, members)
}

func TestAProcessTreeEndsWhileItsKeeperIsFrozen(t *testing.T) {
	harness.OnlyOn(t, "no other keeper adopts orphans", "linux")
	testkit.Slow(t)
	t.Parallel()
	s := harness.NewScratch(t)
	a, members := troublesomeTree(s)
	bare := a.Spawn("setsid,stubborn,orphan,bare")
	defer func() { _ = bare.Kill() }() // the home could not find it
	harness.Freeze(t, harness.KeeperOf(t, members[0]))
	s.Must("stop-agent", "gaia")
	requireGone(t, append(members, bare))
}

func TestThePIDFileCatchesWhatOutlivedDaemonAndKeeper(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"start", "stop"} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			s := harness.NewScratch(t)
			a, members := troublesomeTree(s)
			secretFile := a.Self().Env["GAIA_GAIA_SIDECAR_TOKEN_FILE"]
			keeper := harness.KeeperOf(t, members[0])
			harness.Freeze(t, keeper)
			s.Kill(s.Record().PID)
			s.Kill(keeper.PID)
			testkit.Equal(t, "a survivor", members[2].Alive(), true)

			s.Must(command)
			for _, member := range members {
				testkit.Equal(t, "alive once the command returns", member.Alive(), false)
			}
			testkit.Equal(t, "the secret remains", testkit.Exists(secretFile), false)
			testkit.Equal(t, "the pid file", testkit.ReadFile(t, s.Paths.InHost("sidecars.json")), "[]\n")
		})
	}
}

func TestAPIDFileEntryNeedsProof(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	program := harness.Standin(t, "agent")
	port, err := loopback.FreePort()
	testkit.Check(t, err)
	leftover := s.Begin(s.CommandOf(program, "--host", loopback.Host, "--port", strconv.Itoa(port))).Process
	unrelated := s.Begin(s.CommandOf(program, "--linger")).Process
	entry := `{"agent_id": "gaia", "pid": %d, "port": %d, "mode": "user", "argv": [%q], "started_at": 1%s}`
	testkit.WriteFile(t, s.Paths.InHost("sidecars.json"), fmt.Sprintf("["+entry+","+entry+","+entry+"]",
		leftover.PID, port, program, "",
		unrelated.PID, port, program, "",
		unrelated.PID, port, program, `, "gaiad": {"format": 1, "birth": "another", "mark": "m"}`))
	s.Start()
	testkit.Equal(t, "the sidecar of GAIA's daemon lives", leftover.Alive(), false)
	testkit.Equal(t, "the unrelated process lives", unrelated.Alive(), true)
}

func TestALemonadeThatAnAgentStartedIsSpared(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	a, members := troublesomeTree(s)
	program := filepath.Join(s.Dir, "lemonade", "dist", "1.0.0", harness.ExeName("lemond"))
	s.Install(harness.Standin(t, "agent"), program)
	lemonade := a.Spawn("setsid&program=" + url.QueryEscape(program))
	s.Call(http.MethodPost, "/daemon/v1/agents/gaia/stop", "").Want(200)
	requireGone(t, members)
	testkit.Equal(t, "Lemonade lives", lemonade.Alive(), true)
	s.Kill(lemonade.PID)
}

func TestAChildThatIsOnlyNamedLikeADaemonIsEnded(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	a := s.InstallAgent("gaia")
	s.Start()
	a.Ensure()
	program := filepath.Join(s.Dir, harness.ExeName("gaia-notes"))
	s.Install(harness.Standin(t, "agent"), program)
	child := a.Spawn("serve,setsid&program=" + url.QueryEscape(program))
	s.Must("stop-agent", "gaia")
	testkit.Equal(t, "the child lives", child.Alive(), false)
	_ = proc.Stop(0, child)
}
