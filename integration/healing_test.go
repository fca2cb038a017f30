package integration

import (
	"net/http"
	"strings"
	"testing"

	"gaiad/client"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/internal/testkit"
)

func TestACrashEndsTheStreamFreesTheSlotAndHeals(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	gaia := s.installAgent("gaia")
	record := s.start()
	first := gaia.ensure()
	send(t, newRequest(t, http.MethodPost, record.URL()+"/host/v1/models/lease", first.Token, `{"model":"m"}`)).want(200)

	testkit.Contains(t, gaia.query(agentscript.Crash).last().Detail, "went away", "logs")
	s.call(http.MethodPost, "/host/v1/models/lease", `{"model":"m"}`).want(200) // long before the lease's 900 s
	testkit.Eventually(t, "it is back unasked", func() bool { entry := gaia.entry(); return entry.Restarts == 1 && entry.State == "running" })
	testkit.Contains(t, gaia.entry().LastError, "exit status 7")

	s.kill(*gaia.entry().PID)
	testkit.Equal(t, "a request just after a death", gaia.query("hello").last().Answer, "you said: hello")
}

func TestACrashLoopIsVisibleAndTheNextEnsureTriesAgain(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	gaia := s.installAgent("gaia")
	s.start()
	pid := *gaia.ensure().PID
	gaia.set(agentscript.Behaviour{ExitAtStart: "ImportError: no module named tea"})
	s.kill(pid)
	failed := gaia.await(client.AgentFailed)
	testkit.Equal(t, "the state that GAIA reads", failed.State, "stopped")
	testkit.Contains(t, failed.LogTail, "no module named tea")
	testkit.Contains(t, s.must("status"), "failed", "no module named tea", "gaiad start-agent gaia")
	gaia.call(http.MethodGet, "/ping", "").want(503, "no running sidecar")
	testkit.Equal(t, "after an ensure", gaia.set(agentscript.Behaviour{}).ensure().Condition, client.AgentRunning)
}

func TestAFrozenAgentGetsA503AndIsNotKilledForIt(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	gaia := s.installAgent("gaia")
	s.start()
	pid := *gaia.ensure().PID
	thaw := freeze(t, s.process(pid))
	gaia.call(http.MethodGet, "/ping", "").want(503, "is alive but did not answer")
	testkit.Equal(t, "the state that GAIA reads", gaia.await(client.AgentUnresponsive).State, "running")
	thaw()
	gaia.call(http.MethodGet, "/ping", "").want(200)
	testkit.Equal(t, "its pid", *gaia.entry().PID, pid)
}

func TestAWarmRestartLosesNothing(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	server, gaia := s.installLemonade(pinnedLemonade), s.installAgent("gaia")
	s.installAgent("email")
	s.must("lemonade", "start")
	s.must("start-agent", "email")
	s.must("stop-agent", "email")
	old, model := s.record(), server.load("tiny-a")
	gaia.ensure()
	stream := gaia.query(agentscript.Hold)
	lease := s.call(http.MethodPost, "/host/v1/models/lease", `{"model":"m"}`).want(200).field("lease_id")

	restart := s.begin(s.command("restart", "--timeout", "5m"))
	testkit.Eventually(t, "it drains", func() bool { return s.call(http.MethodGet, "/daemon/v1/status", "").field("restarting") == "true" })
	testkit.Eventually(t, "new queries are put off", func() bool {
		return gaia.call(http.MethodPost, "/query", queryBody("new", "r")).header.Get("Retry-After") != ""
	})
	gaia.call(http.MethodPost, "/release", "").want(200)
	testkit.Equal(t, "the answer in flight", stream.last().Answer, "so far released")
	s.call(http.MethodPost, "/host/v1/models/lease", `{"model":"m"}`).want(503) // once no run can need it
	testkit.Equal(t, "the daemon while the slot is held", s.record(), old)
	s.call(http.MethodPost, "/host/v1/models/lease/"+strings.Trim(lease, `"`)+"/release", "").want(200)

	testkit.Equal(t, "the restart's exit code", restart.wait().code, 0)
	testkit.Equal(t, "the same daemon", s.record().PID == old.PID, false)
	testkit.Equal(t, "an answer with no ensure", gaia.query("again").last().Answer, "you said: again")
	testkit.Equal(t, "the agent that was stopped", s.agent("email").entry().Condition, client.AgentStopped)
	testkit.Equal(t, "the model's process", server.loaded()["tiny-a"], model)
}

func TestAStopGivesEveryStreamAndWaiterAnEnding(t *testing.T) {
	t.Parallel()
	for name, stop := range map[string]func(*scratch){
		"stop":             func(s *scratch) { s.must("stop") },
		"restart at once":  func(s *scratch) { s.must("restart", "--now") },
		"a drain runs out": func(s *scratch) { s.must("restart", "--timeout", "200ms") },
		"SIGTERM": func(s *scratch) {
			onlyOn(s.t, "there is no SIGTERM", "linux", "darwin")
			testkit.Check(s.t, s.process(s.record().PID).Terminate())
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScratch(t)
			gaia := s.installAgent("gaia").set(agentscript.Behaviour{IgnoreStop: true})
			daemon := s.process(s.start().PID)
			sidecar := s.process(*gaia.ensure().PID)
			stream := gaia.query(agentscript.Hold)
			s.call(http.MethodPost, "/host/v1/models/lease", `{"model":"m"}`).want(200)
			waiter := s.queueFor(`{"model":"m","stream":true}`)
			waiter.until(`"queued"`)

			stop(s)
			testkit.Contains(t, stream.last().Detail, "gaiad is stopping")
			testkit.Contains(t, waiter.until(`"error"`), `"status":503`)
			testkit.Equal(t, "the daemon exits", daemon.EndsWithin(testkit.Patience), true)
			testkit.Equal(t, "the sidecar outlives it", sidecar.Alive(), false)
		})
	}
}

func TestResumeNoteFormat1(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	testkit.WriteFile(t, s.paths.InHost("resume.json"), `{"format": 1, "agents": {"assistant": "user", "gone": "user"}}`)
	s.start()
	s.agent("assistant").await(client.AgentRunning)
	testkit.Equal(t, "the note remains", testkit.Exists(s.paths.InHost("resume.json")), false)
}
