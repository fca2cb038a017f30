package models

import (
	"regexp"
	"strings"
	"testing"

	"gaiad/client"
	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

func post(app harness.OpenAIApp, path, body string) harness.Reply {
	return harness.Send(app.S.T, harness.NewRequest(app.S.T, "POST", app.URL+path, app.Key, body))
}

func awaitRuns(s *harness.Scratch, count int) (runs []client.Run) {
	testkit.Eventually(s.T, "the runs are listed", func() bool {
		runs = harness.Parse[client.Runs](s.T, s.Must("runs", "--json")).Runs
		return len(runs) == count
	})
	return runs
}

func TestOpenAIRequestsAreRuns(t *testing.T) {
	s, server, app := harness.OpenAIHome(t)
	server.Hold(script.Answer)
	holder, _ := app.BeginChat("tiny-a")
	server.Await("POST /chat/completions", 1)
	waiter, _ := app.BeginChat("tiny-b")
	s.AwaitSlotQueue("app", 1)
	runs := awaitRuns(s, 2)
	testkit.Contains(t, s.Must("runs"), "openai:app", "in the queue")

	s.Must("cancel", runs[1].ID)
	(<-waiter).Want(410, "cancelled")
	s.Must("cancel", runs[0].ID)
	(<-holder).Want(410, "cancelled")
	s.AwaitSlotQueue("", 0)
	server.LetGo()

	app.Chat().Want(200)
	testkit.Eventually(t, "the tokens are counted", func() bool {
		return regexp.MustCompile(`app +tiny-a +1 +25 +5`).MatchString(s.Must("openai", "key", "list"))
	})
	testkit.Contains(t, s.Must("ps"), "TOKENS/S")
	testkit.Equal(t, "the metric", s.Metrics()[`gaiad_openai_tokens_total{key="app", kind="answer", model="tiny-a"}`], 5)

	server.Hold(script.Answer)
	stream := app.FirstToken()
	s.Must("openai", "key", "revoke", "app")
	testkit.Contains(t, harness.RestOf(t, stream), "revoked")
}

func TestOpenAIKeepAliveZeroWaitsForAnAnswerInProgress(t *testing.T) {
	s, server, app := harness.OpenAIHome(t)
	server.Hold(script.Answer)
	stream, unloaded := app.FirstToken(), make(chan harness.Reply)
	request := harness.NewRequest(t, "POST", app.URL+"/api/chat", app.Key, `{"model":"tiny-a:latest","messages":[],"keep_alive":0}`)
	go func() { unloaded <- app.Attempt(request) }()
	s.AwaitSlotQueue("app", 1)
	server.LetGo()
	testkit.Contains(t, harness.RestOf(t, stream), "[DONE]")
	(<-unloaded).Want(200, `"done_reason":"unload"`)
	testkit.Equal(t, "loaded models", len(server.Loaded()), 0)

	s.Must("models", "load", "tiny-a", "--keep")
	post(app, "/api/generate", `{"model":"tiny-a","keep_alive":0}`).Want(200)
	testkit.Equal(t, "a kept model stays", len(server.Loaded()), 1)
}

func TestOpenAIListingsLeaveAStoppedLemonadeStopped(t *testing.T) {
	s, server, app := harness.OpenAIHome(t)
	app.Get("/v1/models").Want(200, "tiny-b")
	server.Set(script.Behaviour{Models: []script.Model{{ID: "newcomer", Downloaded: true}}})
	s.Must("lemonade", "stop")
	starts := server.Count(script.Started)
	app.Get("/v1/models").Want(200, "newcomer")
	app.Get("/api/tags").Want(200, "newcomer:latest")
	app.Get("/api/ps").Want(200, `"models":[]`)
	app.Get("/api/v1/health").Want(200)
	testkit.Equal(t, "starts", server.Count(script.Started), starts)
}

func TestOpenAIAliasesAndTheDefaultModel(t *testing.T) {
	s, _, app := harness.OpenAIHome(t)
	serves := func(asked, status string) {
		testkit.Eventually(t, asked+" gets "+status, func() bool { return strings.Contains(app.Attempt(app.ChatRequest(asked, false)).Body, status) })
	}
	serves("gpt-4o-mini", "model_not_found")
	s.Must("models", "alias", "gpt-4o-mini", "tiny-b")
	serves("gpt-4o-mini", `"model":"tiny-b"`)
	testkit.Equal(t, "the model queued for", *s.AwaitSlotQueue("", 0).LoadedModel, "tiny-b")
	s.Must("openai", "default", "tiny-a")
	s.Must("models", "alias", "--rm", "gpt-4o-mini")
	serves("gpt-4o-mini", `"model":"tiny-a"`)
	testkit.Contains(t, s.Must("openai", "default"), "tiny-a")
	s.Must("openai", "default", "--off")
	serves("", "gaiad openai default")
	s.Fails(1, []string{"openai", "default", "nope"}, "nope")
}

func TestOpenAISetupPrintsSettingsThatWork(t *testing.T) {
	s, _, app := harness.OpenAIHome(t)
	s.Must("openai", "disable")
	for _, name := range []string{"claude-code", "codex", "continue", "open-webui", "openai-sdk", "anthropic-sdk", "ollama-sdk", "codex"} {
		printed := s.Must("openai", "setup", name, "--model", "tiny-a")
		testkit.Contains(t, printed, strings.TrimPrefix(app.URL, "http://127.0.0.1"))
		harness.OpenAIApp{S: s, URL: app.URL, Key: regexp.MustCompile(`sk-gaiad-[\w-]+`).FindString(printed)}.Chat().Want(200)
	}
	testkit.Equal(t, "keys of codex", strings.Count(s.Must("openai", "key", "list"), "\ncodex"), 2) // its row, and its usage
	s.Fails(1, []string{"openai", "setup", "codex", "--model", "nope"}, "nope")
	s.Fails(2, []string{"openai", "setup", "emacs"}, "claude-code")
}

func TestOpenAIRefusalsAndDamagedKeysAreProblems(t *testing.T) {
	s, _, app := harness.OpenAIHome(t)
	call := func(host, origin string) int {
		request := harness.NewRequest(t, "GET", app.URL+"/v1/models", app.Key, "")
		request.Host = host
		if origin != "" {
			request.Header.Set("Origin", origin)
		}
		return app.Attempt(request).Status
	}
	testkit.Equal(t, "Docker's name", call("host.docker.internal:13310", ""), 200)
	testkit.Equal(t, "Podman's name", call("host.containers.internal", ""), 200)

	s.Must("config", "set", "openai_origins", "null,moz-extension://*")
	testkit.Eventually(t, "an extension may call", func() bool { return call("localhost", "moz-extension://1f2e") == 200 })
	testkit.Equal(t, "a local file", call("localhost", "null"), 200)
	testkit.Equal(t, "another page", call("localhost", "http://localhost:3000"), 403)
	s.AwaitLog("openai.refused")
	testkit.Contains(t, s.Run("doctor").Stdout, "null,moz-extension://*,http://localhost:3000")

	testkit.Equal(t, "another name", call("desktop.local", ""), 400)
	testkit.Contains(t, s.Must("ps"), "config set openai_hosts")
	s.Must("config", "set", "openai_hosts", "Desktop.local")
	testkit.Eventually(t, "that name may call", func() bool { return call("desktop.local:80", "") == 200 })
	testkit.Equal(t, "the problem stays", strings.Contains(s.Must("ps"), "Problem"), false)

	s.Must("stop") // a running daemon would write the file back
	testkit.WriteFile(t, s.Paths.InHost("gaiad-openai-keys.json"), "{")
	s.Must("start")
	testkit.Contains(t, s.Run("doctor").Stdout, "cannot read the keys", "restore the file")
	s.AwaitLog("openai.keys_unreadable")
}

func TestOpenAIListThatWasNeverKnownStartsLemonadeOnce(t *testing.T) {
	s := harness.NewScratch(t)
	app := s.EnableOpenAI()
	s.AwaitEvents("routine", "lemonade.skipped")
	server := s.InstallLemonade(harness.PinnedLemonade) // after the daemon's start, so that it has never run
	for range 2 {
		app.Get("/v1/models").Want(200, "tiny-a")
		s.Must("lemonade", "stop")
	}
	testkit.Equal(t, "starts", server.Count(script.Started), 1)
}
