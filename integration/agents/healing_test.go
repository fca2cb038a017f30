package agents

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"gaiad/client"
	"gaiad/integration/internal/harness"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/internal/testkit"
)

func TestACrashEndsTheStreamFreesTheSlotAndHeals(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	gaia := s.InstallAgent("gaia")
	record := s.Start()
	first := gaia.Ensure()
	harness.Send(t, harness.NewRequest(t, http.MethodPost, record.URL()+"/host/v1/models/lease", first.Token, `{"model":"m"}`)).Want(200)

	testkit.Contains(t, gaia.Query(agentscript.Crash).Last().Detail, "went away", "logs")
	s.Call(http.MethodPost, "/host/v1/models/lease", `{"model":"m"}`).Want(200) // long before the lease's 900 s
	testkit.Eventually(t, "it is back unasked", func() bool { entry := gaia.Entry(); return entry.Restarts == 1 && entry.State == "running" })
	testkit.Contains(t, gaia.Entry().LastError, "exit status 7")

	s.Kill(*gaia.Entry().PID)
	testkit.Equal(t, "a request just after a death", gaia.Query("hello").Last().Answer, "you said: hello")
}

func TestACrashLoopIsVisibleAndTheNextEnsureTriesAgain(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	s := harness.NewScratch(t)
	gaia := s.InstallAgent("gaia")
	s.Start()
	pid := *gaia.Ensure().PID
	gaia.Set(agentscript.Behaviour{ExitAtStart: "ImportError: no module named tea"})
	s.Kill(pid)
	failed := gaia.Await(client.AgentFailed)
	testkit.Equal(t, "the state that GAIA reads", failed.State, "stopped")
	testkit.Contains(t, failed.LogTail, "no module named tea")
	testkit.Contains(t, s.Must("status"), "failed", "no module named tea", "gaiad start-agent gaia")
	gaia.Call(http.MethodGet, "/ping", "").Want(503, "no running sidecar")
	testkit.Equal(t, "after an ensure", gaia.Set(agentscript.Behaviour{}).Ensure().Condition, client.AgentRunning)
}

func TestAFrozenAgentGetsA503AndIsNotKilledForIt(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	s := harness.NewScratch(t)
	gaia := s.InstallAgent("gaia")
	s.Start()
	pid := *gaia.Ensure().PID
	thaw := harness.Freeze(t, s.Process(pid))
	gaia.Call(http.MethodGet, "/ping", "").Want(503, "is alive but did not answer")
	testkit.Equal(t, "the state that GAIA reads", gaia.Await(client.AgentUnresponsive).State, "running")
	thaw()
	gaia.Call(http.MethodGet, "/ping", "").Want(200)
	testkit.Equal(t, "its pid", *gaia.Entry().PID, pid)
}

func TestAWarmRestartLosesNothing(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	server, gaia := s.InstallLemonade(harness.PinnedLemonade), s.InstallAgent("gaia")
	s.InstallAgent("email")
	s.Must("lemonade", "start")
	s.Must("start-agent", "email")
	s.Must("stop-agent", "email")
	old, model := s.Record(), server.Load("tiny-a")
	gaia.Ensure()
	stream := gaia.Query(agentscript.Hold)
	lease := s.Call(http.MethodPost, "/host/v1/models/lease", `{"model":"m"}`).Want(200).Field("lease_id")

	restart := s.Begin(s.Command("restart", "--timeout", "5m"))
	testkit.Eventually(t, "it drains", func() bool { return s.Call(http.MethodGet, "/daemon/v1/status", "").Field("restarting") == "true" })
	testkit.Eventually(t, "new queries are put off", func() bool {
		return gaia.Call(http.MethodPost, "/query", harness.QueryBody("new", "r")).Header.Get("Retry-After") != ""
	})
	gaia.Call(http.MethodPost, "/release", "").Want(200)
	testkit.Equal(t, "the answer in flight", stream.Last().Answer, "so far released")
	s.Call(http.MethodPost, "/host/v1/models/lease", `{"model":"m"}`).Want(503) // once no run can need it
	testkit.Equal(t, "the daemon while the slot is held", s.Record(), old)
	s.Call(http.MethodPost, "/host/v1/models/lease/"+strings.Trim(lease, `"`)+"/release", "").Want(200)

	testkit.Equal(t, "the restart's exit code", restart.Wait().Code, 0)
	testkit.Equal(t, "the same daemon", s.Record().PID == old.PID, false)
	testkit.Equal(t, "an answer with no ensure", gaia.Query("again").Last().Answer, "you said: again")
	testkit.Equal(t, "the agent that was stopped", s.Agent("email").Entry().Condition, client.AgentStopped)
	testkit.Equal(t, "the model's process", server.Loaded()["tiny-a"], model)
}

func TestAStopGivesEveryStreamAndWaiterAnEnding(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	for name, stop := range map[string]func(*harness.Scratch){
		"stop":             func(s *harness.Scratch) { s.Must("stop") },
		"restart at once":  func(s *harness.Scratch) { s.Must("restart", "--now") },
		"a drain runs out": func(s *harness.Scratch) { s.Must("restart", "--timeout", "200ms") },
		"SIGTERM": func(s *harness.Scratch) {
			harness.OnlyOn(s.T, "there is no SIGTERM", "linux", "darwin")
			testkit.Check(s.T, s.Process(s.Record().PID).Terminate())
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := harness.NewScratch(t)
			gaia := s.InstallAgent("gaia").Set(agentscript.Behaviour{IgnoreStop: true})
			daemon := s.Process(s.Start().PID)
			sidecar := s.Process(*gaia.Ensure().PID)
			stream := gaia.Query(agentscript.Hold)
			s.Call(http.MethodPost, "/host/v1/models/lease", `{"model":"m"}`).Want(200)
			waiter := s.QueueFor(`{"model":"m","stream":true}`)
			waiter.Until(`"queued"`)

			stop(s)
			testkit.Contains(t, stream.Last().Detail, "gaiad is stopping")
			testkit.Contains(t, waiter.Until(`"error"`), `"status":503`)
			testkit.Equal(t, "the daemon exits", daemon.EndsWithin(testkit.Patience), true)
			testkit.Equal(t, "the sidecar outlives it", sidecar.Alive(), false)
		})
	}
}

func TestResumeNoteFormat1(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	testkit.WriteFile(t, s.Paths.InHost("resume.json"), `{"format": 1, "agents": {"assistant": "user", "gone": "user"}}`)
	s.Start()
	s.Agent("assistant").Await(client.AgentRunning)
	testkit.Equal(t, "the note remains", testkit.Exists(s.Paths.InHost("resume.json")), false)
}

func TestAnAgentThatFreezesJustAfterAReplyGetsA503Too(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	s := harness.NewScratch(t)
	gaia := s.InstallAgent("gaia")
	s.Start()
	agent := s.Process(*gaia.Ensure().PID)
	gaia.Call(http.MethodGet, "/ping", "").Want(200)
	defer harness.Freeze(t, agent)()
	gaia.Call(http.MethodGet, "/ping", "").Want(503, "is alive but did not answer")
}

func TestADeathIsNoticedWhileTheKeeperIsFrozen(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	s := harness.NewScratch(t)
	gaia := s.InstallAgent("gaia")
	s.Start()
	agent := s.Process(*gaia.Ensure().PID)
	defer harness.Freeze(t, harness.KeeperOf(t, agent))()
	s.Kill(agent.PID)
	s.AwaitLog("its keeper is frozen")
	testkit.Equal(t, "listed as running", gaia.Entry().Condition == client.AgentRunning && *gaia.Entry().PID == agent.PID, false)
}

func TestAnotherProgramOnAnAgentsPortIsNotSentItsToken(t *testing.T) {
	t.Parallel()
	testkit.NotUnderWine(t, "it does not say which process has a socket")
	s := harness.NewScratch(t)
	gaia := s.InstallAgent("gaia").Set(agentscript.Behaviour{NeverListens: true})
	s.Start()
	start := s.Begin(s.Command("start-agent", "gaia"))
	var address []string
	testkit.Eventually(t, "the agent has its port", func() bool {
		address = regexp.MustCompile(`serving on (\S+)`).FindStringSubmatch(s.Run("logs", "--agent", "gaia").Stdout)
		return address != nil
	})
	gaia.Set(agentscript.Behaviour{})

	var tokens atomic.Int32
	other := &http.Server{Addr: address[1], Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tokens.Add(int32(len(r.Header["Authorization"])))
		fmt.Fprint(w, `{"status":"ok","service":"gaia-agent-gaia","apiVersion":"2.24","agentVersion":"1.0.0"}`)
	})}
	defer other.Close()
	go other.ListenAndServe() //nolint:errcheck // if it cannot listen, the start times out

	testkit.Equal(t, "the exit code", start.Wait().Code, 0)
	testkit.Equal(t, "tokens sent to the other program", tokens.Load(), 0)
	testkit.Equal(t, "an answer from another port", gaia.Query("hello").Last().Answer, "you said: hello")
}
