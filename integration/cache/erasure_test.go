package cache

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/uuid"

	"gaiad/client"
	"gaiad/integration/gguf"
	"gaiad/integration/internal/harness"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/internal/safefile"
	"gaiad/internal/testkit"
	"gaiad/lemonade"
)

// savedAfterUnload names the owners of the saved prompts, and checks that no other prompt is on disk.
func savedAfterUnload(s *harness.Scratch) string {
	s.T.Helper()
	s.Must("models", "unload")
	testkit.Equal(s.T, "files", len(promptFiles(s)), 2*len(s.Cache().Saved))
	return owners(s)
}

func TestWhatIsErasedLeavesNoPrompt(t *testing.T) {
	testkit.Slow(t)
	s, app := newHome(t)
	say := func(app harness.OpenAIApp, seed int) { app.NewTalk(harness.ShortModel, system(seed)).Say("hello") }
	say(app, 0)
	s.AwaitProbe()
	say(s.NewOpenAIApp("shy", "--no-save"), 1)
	say(s.NewOpenAIApp("other"), 2)
	ask := []string{"ask", "--model", harness.ShortModel, "--session", "trip", "--stats"}
	s.Must(append(ask, system(3))...)
	testkit.Equal(t, "saved", savedAfterUnload(s), "agent:assistant openai:app openai:other")
	for _, file := range promptFiles(s) {
		private, err := safefile.IsPrivate(file)
		testkit.Equal(t, file+" is private", private && err == nil, true)
	}
	testkit.Contains(t, s.Run(append(ask, "more")...).Stderr, "of them reused")

	say(app, 4) // each is now in a seat too
	s.Must("openai", "key", "revoke", "app")
	s.Must("custody", "forget", "--session", "trip", "--yes")
	testkit.Equal(t, "after a revocation and a forgotten session", savedAfterUnload(s), "openai:other")

	s.Must("config", "set", "save_prompts", "false")
	testkit.Eventually(t, "the setting erases the rest", func() bool { return owners(s) == "" && len(promptFiles(s)) == 0 })
	s.Must("config", "set", "save_prompts", "true")
	last := s.NewOpenAIApp("last")
	say(last, 5)
	testkit.Equal(t, "saved", savedAfterUnload(s), "openai:last")
	s.Must("models", "rm", harness.ShortModel, "--yes")
	testkit.Equal(t, "after the model's removal", savedAfterUnload(s), "")

	last.NewTalk(gguf.Dense, system(6)).Say("hello")
	s.AwaitProbe()
	s.Must("stop")
	testkit.Equal(t, "files after a stop", len(promptFiles(s)), 2)
	s.Must("uninstall", "--purge", "--yes")
	testkit.Equal(t, "files after a purge", len(promptFiles(s)), 0)
	config := testkit.ReadFile(t, filepath.Join(s.Paths.Lemonade, "config", "config.json"))
	testkit.Equal(t, "Lemonade still needs the folder", strings.Contains(config, "slot-save-path"), false)
}

// actAs has the key of an agent, whose stand-in asks no model. during makes a model call for it, while it holds a query open.
func actAs(s *harness.Scratch, id string) (agent harness.OpenAIApp, during func(memory string, talk *harness.Talk) harness.Turn) {
	t := s.T
	if runtime.GOOS != "linux" {
		t.Skip("it reads the agent's key from its environment")
	}
	getenv, err := s.Process(*s.Agent(id).Ensure().PID).Getenv()
	testkit.Check(t, err)
	agent = harness.OpenAIApp{S: s, URL: strings.TrimSuffix(getenv("LEMONADE_BASE_URL"), "/v1"), Key: getenv("LEMONADE_API_KEY")}
	return agent, func(memory string, talk *harness.Talk) harness.Turn {
		query := strings.Replace(harness.QueryBody(agentscript.Hold, uuid.NewString()), "{", fmt.Sprintf(`{"memory":%q,`, memory), 1)
		run := harness.Open(t, s.Request(http.MethodPost, "/v1/"+id+"/query", query))
		defer s.AwaitNoRuns()
		defer run.Body.Close()
		return talk.Say("hello")
	}
}

func TestAPrivateChatIsNotSavedAndAnAppsPromptIsReadAhead(t *testing.T) {
	testkit.Slow(t)
	s, _ := newHome(t)
	s.Must("agents", "add", "asking", "--model-proxy", "--", harness.Standin(t, "agent"))
	agent, during := actAs(s, "asking")
	during("on", agent.NewTalk(gguf.Dense, system(0)))
	s.AwaitProbe()
	during("private", agent.NewTalk(gguf.Dense, system(1)))
	agent.NewTalk(gguf.Dense, system(2)).Say("outside any run")
	testkit.Equal(t, "saved", savedAfterUnload(s), "agent:asking")
	testkit.Equal(t, "prompts", len(s.Cache().Saved), 1)

	s.Must("lemonade", "stop")
	testkit.Check(t, os.RemoveAll(lemonade.SeatFolder(s.Paths)))
	ahead, err := s.Client().ReadAhead(t.Context(), "agent:asking", "")
	testkit.Check(t, err)
	testkit.Equal(t, "the model", ahead, client.ReadingAhead{Model: string(gguf.Dense)})
	s.AwaitLog("restored")
	wantWarm(t, "after reading ahead", during("on", agent.NewTalk(gguf.Dense, system(0))))
	testkit.Equal(t, "restores", strings.Count(s.Log(), "restored "), 1)
}

func TestAServerThatChoosesSeatsTellsNoKeyOfAnothersPrompt(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.Setenv("LEMONADE_BASE_URL=" + s.ExternalLemonade("").Set(s.RandomModels()).Endpoint().BaseURL)
	secret := s.EnableOpenAI().NewTalk(gguf.Dense, system(0))
	secret.Say("hello")
	wantWarm(t, "with one key", secret.Say("more"))
	guess := *secret
	guess.App = s.NewOpenAIApp("guesser")
	for _, fields := range []string{"", `"logprobs":true,`} {
		if turn := guess.Send(fields); turn.Reused > 0 || turn.Read < systemSize {
			t.Errorf("with %q, another key was told %+v", fields, turn)
		}
	}
}
