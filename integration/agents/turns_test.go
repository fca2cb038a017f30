package agents

import (
	"strings"
	"testing"

	"gaiad/client"
	"gaiad/integration/internal/harness"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/remedy"
	"gaiad/internal/testkit"
)

func TestAConversationIsOneSessionOfTheAgent(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.InstallAgent("gaia").Set(agentscript.Behaviour{APIVersion: "2.12", NoDecisions: true, WindsDown: 1})
	recalls := func(want string, flags ...string) {
		t.Helper()
		testkit.Equal(t, "the answer", s.Must(append([]string{"ask", agentscript.Recall}, flags...)...), want+"\n")
	}
	recalls("turn 1, after 0 messages", "--session", "trip")
	recalls("turn 2, after 2 messages", "--session", "trip")
	recalls("turn 1, after 0 messages", "--session", "other")
	recalls("turn 1, after 0 messages")
	recalls("turn 1, after 4 messages", "--session", "trip", "--model", "another") // a kept flagship would ignore the model

	s.Must("custody", "forget", "--session", "trip", "--yes")
	recalls("turn 1, after 0 messages", "--session", "trip")
	recalls("turn 2, after 2 messages", "--session", "trip")
	s.Must("custody", "forget", "--kind", "message", "--yes")
	recalls("turn 1, after 0 messages", "--session", "trip")

	s.InstallLemonade(harness.PinnedLemonade)
	chat := s.OpenTerminal("chat")
	for _, turn := range [][2]string{
		{"recall", "turn 1, after 0 messages"}, {"recall", "turn 2, after 2 messages"}, {"/clear", "/clear"}, {"recall", "turn 1, after 0 messages"},
	} {
		chat.Until(">>> ")
		chat.Type(turn[0] + "\r").Until(turn[1])
	}
}

func lastRun(s *harness.Scratch, schedule string) client.ScheduleRun {
	return harness.Parse[client.ScheduleHistory](s.T, s.Must("schedule", "history", schedule, "--json")).Runs[0]
}

func scheduleFor(agent, name, prompt string, flags ...string) []string {
	return append([]string{"schedule", "add", "--name", name, "--cron", "@yearly", "--agent", agent, "--prompt", prompt}, flags...)
}

func TestAHeldBackActionComesWithAdviceThatWorks(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.InstallAgent("echo")
	s.InstallAgent("gaia").Set(agentscript.Behaviour{APIVersion: "2.12", NoDecisions: true})
	ask := func(agent string, flags ...string) []string {
		return append([]string{"ask", agentscript.Confirm, "--agent", agent}, flags...)
	}
	allow := "--allow " + remedy.Quote("delete_file")
	s.Fails(3, ask("echo"), allow)
	s.Fails(3, ask("echo", "--allow", "write_file"), allow)
	testkit.Equal(t, "allowed", s.Must(ask("echo", "--allow", "write_file", "--allow", "delete_file")...), "decision: allow\n")
	s.Fails(2, ask("echo", "--allow", "two words"), "a tool's name")

	s.Must(scheduleFor("echo", "asks", agentscript.Confirm)...)
	s.Fails(3, []string{"schedule", "run", "asks"}, "held back", allow)
	run := lastRun(s, "asks")
	testkit.Equal(t, "the history", string(run.Outcome)+" "+string(run.Delivery), "held_back delivered")
	testkit.Contains(t, s.Must("schedule", "list"), "failed: 1")
	s.Must(scheduleFor("echo", "may", agentscript.Confirm, "--allow", "write_file,delete_file")...)
	s.Must("restart")
	testkit.Contains(t, s.Must("schedule", "show", "may"), "write_file, delete_file")
	testkit.Equal(t, "a schedule that is allowed", s.Must("schedule", "run", "may"), "decision: allow\n")
	s.Fails(1, scheduleFor("", "plain", "hello", "--allow", "delete_file"), "--agent")

	const cannot = "cannot take a decision"
	advice := s.Fails(3, ask("gaia"), cannot, "terminal UI").Stderr
	testkit.Equal(t, "advice that would not work", strings.Contains(advice, "--allow") || strings.Contains(advice, "at a terminal"), false)
	s.Fails(1, ask("gaia", "--allow", "delete_file"), cannot)
	s.Fails(1, scheduleFor("gaia", "never", "hello", "--allow", "delete_file"), cannot)
}

func TestAnApologyForAFailedModelCallIsAFailure(t *testing.T) {
	t.Parallel()
	s, server, _ := withReleasedFlagship(t)
	models := []script.Model{{ID: "Gemma-4-E4B-it-GGUF", Labels: []string{"chat"}, Downloaded: true}}
	long := strings.Repeat("word ", 20)
	server.Set(script.Behaviour{Models: models, Fault: script.Overflow, FaultTimes: 2})
	testkit.Equal(t, "stdout", s.Fails(1, []string{"ask", "hello"}, "context size").Stdout, "")
	s.Fails(1, []string{"ask", long}, "context size") // though the call that extracts memories then works
	testkit.Equal(t, "the next turn", s.Must("ask", long), harness.ModelAnswer)

	s.Must(scheduleFor("gaia", "daily", "hello")...)
	for _, fault := range []script.Fault{script.Overflow, script.Crash} {
		server.Set(script.Behaviour{Models: models, Fault: fault})
		s.Fails(1, []string{"schedule", "run", "daily"}, "call to the model failed")
		run := lastRun(s, "daily")
		testkit.Equal(t, "the history", string(run.Outcome)+string(run.Delivery), "failed")
	}
}
