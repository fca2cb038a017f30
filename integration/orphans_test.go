package integration

import (
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"

	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/internal/loopback"
	"gaiad/internal/proc"
	"gaiad/internal/testkit"
)

// troublesomeFamily starts an agent that ignores SIGTERM, with children that try every way to outlive it.
func troublesomeFamily(s *scratch) (a *agent, members []proc.Process) {
	a = s.installAgent("gaia").set(agentscript.Behaviour{IgnoreStop: true})
	s.start()
	members = []proc.Process{s.process(*a.ensure().PID), a.spawn("stubborn"), a.spawn("setsid,stubborn,orphan")}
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

var familyEndings = map[string]func(s *scratch, leader proc.Process){
	"stopped":       func(s *scratch, _ proc.Process) { s.must("stop-agent", "gaia") },
	"crashed":       func(s *scratch, leader proc.Process) { s.kill(leader.PID) },
	"daemon killed": func(s *scratch, _ proc.Process) { s.kill(s.record().PID) },
}

func TestAFamilyEndsWithItsAgentOrItsDaemon(t *testing.T) {
	t.Parallel()
	for name, end := range familyEndings {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScratch(t)
			a, members := troublesomeFamily(s)
			if runtime.GOOS != "darwin" {
				members = append(members, a.spawn("setsid,stubborn,orphan,bare"))
			}
			end(s, members[0])
			requireGone(t, members)
		})
	}
}

// BenchmarkFamilyEnds runs from the cause until the last member has gone.
func BenchmarkFamilyEnds(b *testing.B) {
	for name, end := range familyEndings {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				s := newScratchOf(b, releaseProgram(b))
				_, members := troublesomeFamily(s)
				b.StartTimer()
				end(s, members[0])
				requireGone(b, members)
			}
		})
	}
}

func keeperOf(t testing.TB, leader proc.Process) proc.Process {
	onlyOn(t, "a job object needs no keeper", "linux", "darwin")
	entry, err := proc.Find(leader.PID)
	testkit.Check(t, err)
	keeper, err := proc.Find(entry.Parent)
	testkit.Check(t, err)
	return keeper.Process
}

func TestAFamilyEndsWhenItsKeeperIsKilled(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	_, members := troublesomeFamily(s)
	s.kill(keeperOf(t, members[0]).PID)
	requireGone(t, members)
}

func TestTheLedgerCatchesWhatOutlivedDaemonAndKeeper(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"start", "stop"} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			s := newScratch(t)
			a, members := troublesomeFamily(s)
			secretFile := a.self().Env["GAIA_GAIA_SIDECAR_TOKEN_FILE"]
			keeper := keeperOf(t, members[0])
			freeze(t, keeper)
			s.kill(s.record().PID)
			s.kill(keeper.PID)
			testkit.Equal(t, "a survivor", members[2].Alive(), true)

			s.must(command)
			for _, member := range members {
				testkit.Equal(t, "alive once the command returns", member.Alive(), false)
			}
			testkit.Equal(t, "the secret remains", testkit.Exists(secretFile), false)
			testkit.Equal(t, "the ledger", testkit.ReadFile(t, s.paths.InHost("sidecars.json")), "[]\n")
		})
	}
}

func TestALedgerEntryNeedsProof(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	program := standin(t, "agent")
	port, err := loopback.FreePort()
	testkit.Check(t, err)
	leftover := s.begin(s.commandOf(program, "--host", loopback.Host, "--port", strconv.Itoa(port))).process
	stranger := s.begin(s.commandOf(program, "--linger")).process
	entry := `{"agent_id": "gaia", "pid": %d, "port": %d, "mode": "user", "argv": [%q], "started_at": 1%s}`
	testkit.WriteFile(t, s.paths.InHost("sidecars.json"), fmt.Sprintf("["+entry+","+entry+","+entry+"]",
		leftover.PID, port, program, "",
		stranger.PID, port, program, "",
		stranger.PID, port, program, `, "gaiad": {"format": 1, "birth": "another", "mark": "m"}`))
	s.start()
	testkit.Equal(t, "the sidecar of GAIA's daemon lives", leftover.Alive(), false)
	testkit.Equal(t, "the stranger lives", stranger.Alive(), true)
}

func TestALemonadeThatAnAgentStartedIsSpared(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	a, members := troublesomeFamily(s)
	program := filepath.Join(s.dir, "lemonade", "dist", "1.0.0", exeName("lemond"))
	s.install(standin(t, "agent"), program)
	lemonade := a.spawn("setsid&program=" + url.QueryEscape(program))
	s.call(http.MethodPost, "/daemon/v1/agents/gaia/stop", "").want(200)
	requireGone(t, members)
	testkit.Equal(t, "Lemonade lives", lemonade.Alive(), true)
	s.kill(lemonade.PID)
}
