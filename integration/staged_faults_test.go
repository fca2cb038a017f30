package integration

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"gaiad/client"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

// These tests stage a fault, and then know only what the commands print: they read the cause, and run the fix as it is given.

// followFix runs, in a shell, the nth command that a screen of ps advises.
func (s *scratch) followFix(screen string, n int) result {
	s.t.Helper()
	onlyOn(s.t, "the advice is run with sh", "linux", "darwin")
	_, fix, _ := strings.Cut(screen, "Fix: ")
	commands := regexp.MustCompile("`(.+?)`").FindAllStringSubmatch(fix, -1)
	if len(commands) <= n {
		s.t.Fatalf("too few commands are advised in:\n%s", screen)
	}
	shell := s.commandOf("sh", "-c", commands[n][1])
	shell.Env = append(shell.Env, "PATH="+filepath.Dir(s.program)+":"+s.getenv("PATH"))
	got := s.begin(shell).wait()
	if got.code != 0 {
		s.t.Fatalf("%s: exit %d\n%s", commands[n][1], got.code, got.stderr)
	}
	return got
}

func TestDiagnoseAWedgedSlotHolder(t *testing.T) {
	t.Parallel()
	s, server := runningLemonade(t, script.Behaviour{})
	server.load("tiny-b")
	wedged := s.bystander(filepath.Join(s.dir, exeName("llama-server")))
	s.takeSlot(fmt.Sprintf(`{"model":"tiny-b","name":"indexer","pid":%d}`, wedged.PID))
	question := s.begin(s.command("ask", "--model", "tiny-a", "why is this slow?"))

	screen := s.psShows("Problem:")
	wantRows(t, screen, `Problem: indexer may be stuck: it has held the model slot for \S+ with 1 waiting, and no model is working`)
	s.followFix(screen, 0)
	testkit.Equal(t, "the answer", question.wait().stdout, scheduledAnswer)
	testkit.Equal(t, "problems", len(s.overview().Problems), 0)
	testkit.Contains(t, s.must("events", "--level", "warning"), "indexer lost the slot for tiny-b: ")
}

func TestDiagnoseACrashLoopingAgent(t *testing.T) {
	t.Parallel()
	const complaint = "mail.db: no space left on device"
	s := newScratch(t)
	email := s.installAgent("email")
	s.start()
	first := email.ensure()
	email.set(agentscript.Behaviour{ExitAtStart: complaint})
	s.kill(*first.PID)

	wantRows(t, s.psShows("keeps crashing"), `Problem: email keeps crashing \(restarts: \d\).*`)
	screen := s.psShows("left stopped")
	wantRows(t, screen, `Problem: email kept crashing, and is left stopped after 4 restarts: .*its log ends: `+complaint+` \[token\]`, "email failed - - - 4")
	testkit.Equal(t, "crashes among the events", strings.Count(s.must("events", "--level", "warning"), "agent.crashed"), 4)
	testkit.Contains(t, s.followFix(screen, 0).stdout, complaint)

	email.set(agentscript.Behaviour{})
	s.followFix(screen, 1)
	view := s.overview()
	testkit.Equal(t, "condition", agentUse(view, "email").Condition, client.AgentRunning)
	testkit.Equal(t, "problems", len(view.Problems), 0)
}

func TestDiagnoseACorruptConfig(t *testing.T) {
	t.Parallel()
	const corrupt = "{\n  \"default_model\": \"tiny-a\",\n}\n"
	s := newScratch(t)
	s.installLemonade(pinnedLemonade)
	testkit.WriteFile(t, s.paths.Config, corrupt)
	s.fails(1, []string{"ask", "hello"})
	s.start()

	screen := s.must("ps")
	testkit.Equal(t, "problems named", strings.Count(screen, "Problem:"), 1)
	wantRows(t, screen, "Problem: .*"+regexp.QuoteMeta(s.paths.Config)+", line 3, column 1: .+", "Lemonade stopped; it cannot start until.*")
	s.followFix(screen, 0)
	testkit.Equal(t, "problems", len(s.overview().Problems), 0)
	testkit.Equal(t, "the answer", s.must("ask", "hello"), scheduledAnswer)
	testkit.Equal(t, "the file that was set aside", testkit.ReadFile(t, s.paths.Config+".bad"), corrupt)
}
