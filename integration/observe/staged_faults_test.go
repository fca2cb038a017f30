package observe

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"gaiad/client"
	"gaiad/integration/internal/harness"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

// These tests stage a fault, and then know only what the commands print: they read the cause, and run the fix as it is given.

// followFix runs, in a shell, the nth command that a screen of ps advises.
func followFix(s *harness.Scratch, screen string, n int) harness.Result {
	s.T.Helper()
	harness.OnlyOn(s.T, "the advice is run with sh", "linux", "darwin")
	_, fix, _ := strings.Cut(screen, "Fix: ")
	commands := regexp.MustCompile("`(.+?)`").FindAllStringSubmatch(fix, -1)
	if len(commands) <= n {
		s.T.Fatalf("too few commands are advised in:\n%s", screen)
	}
	shell := s.CommandOf("sh", "-c", commands[n][1])
	shell.Env = append(shell.Env, "PATH="+filepath.Dir(s.Program)+":"+s.Getenv("PATH"))
	got := s.Begin(shell).Wait()
	if got.Code != 0 {
		s.T.Fatalf("%s: exit %d\n%s", commands[n][1], got.Code, got.Stderr)
	}
	return got
}

func TestDiagnoseAWedgedSlotHolder(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	s, server := harness.RunningLemonade(t, script.Behaviour{})
	server.Load("tiny-b")
	wedged := s.Bystander(filepath.Join(s.Dir, harness.ExeName("llama-server")))
	s.TakeSlot(fmt.Sprintf(`{"model":"tiny-b","name":"indexer","pid":%d}`, wedged.PID))
	question := s.Begin(s.Command("ask", "--model", "tiny-a", "why is this slow?"))

	screen := psShows(s, "Problem:")
	wantRows(t, screen, `Problem: indexer may be stuck: it has held the model slot for \S+ with 1 waiting, and no model is working`)
	followFix(s, screen, 0)
	testkit.Equal(t, "the answer", question.Wait().Stdout, harness.ScheduledAnswer)
	testkit.Equal(t, "problems", len(overview(s).Problems), 0)
	s.AwaitEvents("warning", "indexer lost the slot for tiny-b: ")
}

func TestDiagnoseACrashLoopingAgent(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	const complaint = "mail.db: no space left on device"
	s := harness.NewScratch(t)
	email := s.InstallAgent("email")
	s.Start()
	first := email.Ensure()
	email.Set(agentscript.Behaviour{ExitAtStart: complaint})
	s.Kill(*first.PID)

	wantRows(t, psShows(s, "keeps crashing"), `Problem: email keeps crashing \(restarts: \d\).*`)
	screen := psShows(s, "left stopped")
	wantRows(t, screen, `Problem: email kept crashing, and is left stopped after 4 restarts: .*its log ends: `+complaint+` \[hidden\]`, "email failed - - - 4")
	testkit.Equal(t, "crashes among the events", strings.Count(s.AwaitEvents("warning", "agent.failed"), "agent.crashed"), 4)
	testkit.Contains(t, followFix(s, screen, 0).Stdout, complaint)

	email.Set(agentscript.Behaviour{})
	followFix(s, screen, 1)
	view := overview(s)
	testkit.Equal(t, "condition", agentUse(view, "email").Condition, client.AgentRunning)
	testkit.Equal(t, "problems", len(view.Problems), 0)
}

func TestDiagnoseACorruptConfig(t *testing.T) {
	t.Parallel()
	const corrupt = "{\n  \"default_model\": \"tiny-a\",\n}\n"
	s := harness.NewScratch(t)
	s.InstallLemonade(harness.PinnedLemonade)
	testkit.WriteFile(t, s.Paths.Config, corrupt)
	s.Fails(1, []string{"ask", "hello"})
	s.Start()

	screen := s.Must("ps")
	testkit.Equal(t, "problems named", strings.Count(screen, "Problem:"), 1)
	wantRows(t, screen, "Problem: .*"+regexp.QuoteMeta(s.Paths.Config)+", line 3, column 1: .+", "Lemonade stopped; it cannot start until.*")
	followFix(s, screen, 0)
	testkit.Equal(t, "problems", len(overview(s).Problems), 0)
	testkit.Equal(t, "the answer", s.Must("ask", "hello"), harness.ScheduledAnswer)
	testkit.Equal(t, "the file that was set aside", testkit.ReadFile(t, s.Paths.Config+".bad"), corrupt)
}
