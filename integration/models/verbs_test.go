package models

import (
	"path/filepath"
	"strings"
	"testing"

	"gaiad/client"
	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

func TestModelVerbs(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	server := s.InstallLemonade(harness.PinnedLemonade)
	weights := harness.EmptyGGUF + strings.Repeat("w", 2<<20)
	file := testkit.WriteFile(t, filepath.Join(s.Dir, "mine.gguf"), weights)
	refused := func(line string, parts ...string) { s.Fails(1, strings.Fields("models "+line), parts...) }

	t.Run("import", func(t *testing.T) {
		testkit.Contains(t, s.Must("models", "import", "mine.gguf"), "Imported mine")
		refused("import mine.gguf", "is taken")
		refused("import mine.gguf --name ../up", "cannot be a model's name")
		refused("import mine.gguf --name MMProj-mine", "image projector")
		refused("import mine.gguf --name Gemma-4-E4B-it-GGUF", "that Lemonade can download")
		refused("import absent.gguf", "absent.gguf")
		testkit.WriteFile(t, filepath.Join(s.Dir, "text.gguf"), "hello")
		refused("import text.gguf", "not a GGUF file")
		testkit.WriteFile(t, filepath.Join(s.Dir, "cut.gguf"), harness.EmptyGGUF[:20])
		refused("import cut.gguf", "cut.gguf is incomplete", "download the model again")
	})
	t.Run("alias", func(t *testing.T) {
		s.Must("models", "alias", "gpt-4o", "mine")
		s.Must("ask", "-m", "gpt-4o", "q")
		testkit.Contains(t, server.LastChat(), `"model":"mine"`)
		testkit.Contains(t, s.Must("models", "alias"), "gpt-4o  mine")
		refused("alias tiny-a mine", "name of a model")
		refused("alias --rm nope", "no alias")
	})
	t.Run("set and show", func(t *testing.T) {
		s.Must("models", "set", "gpt-4o", "--ctx-size", "8192", "--idle", "2h")
		testkit.Contains(t, s.Must("models", "show", "mine"), "gpt-4o", "loaded", "2.0 MiB", "8192 tokens", "after 120 min")
		testkit.Contains(t, s.Must("ps"), "DEVICE", "cpu", "8192")
		testkit.Equal(t, "its own idle time", strings.Contains(s.Must("models", "set", "mine", "--idle", "default"), "idle"), false)
		s.Fails(2, []string{"models", "set", "mine", "--idle", "5s"}, "whole minutes")
	})
	t.Run("default outranks the apps' last choice", func(t *testing.T) {
		s.Must("config", "set", "last_model", "tiny-b")
		testkit.Equal(t, "the reply", s.Must("models", "default", "gpt-4o"), "mine\n")
		s.Must("ask", "q")
		testkit.Contains(t, server.LastChat(), `"model":"mine"`)
		testkit.Contains(t, s.Must("models", "list"), "loaded, default")
		refused("default Qwen3-0.6B-GGUF", "not downloaded")
	})
	t.Run("an unknown name gets the nearest", func(t *testing.T) {
		got := s.Fails(1, []string{"ask", "-m", "qwen3", "q"}, "try Qwen3-0.6B-GGUF", "gaiad models list")
		testkit.Equal(t, "it has Lemonade's advice", strings.Contains(got.Stderr, "lemonade list"), false)
	})
	t.Run("names complete", func(t *testing.T) {
		testkit.Contains(t, s.Must("__complete", "ask", "-m", ""), "tiny-a\n", "gpt-4o\n")
		testkit.Contains(t, s.Must("__complete", "models", "pull", ""), "Qwen3-0.6B-GGUF\n")
	})
	t.Run("rm asks", func(t *testing.T) {
		s.Fails(2, []string{"models", "rm", "mine"}, "--yes")
		refused("rm gpt-4o --yes", "is an alias")
		harness.NeedTerminal(t)
		declined := s.OpenTerminal("models", "rm", "mine")
		declined.Until("Delete mine (2.0 MiB)?")
		testkit.Equal(t, "exit code", declined.Type("n\r").ExitCode(), 1)
	})
	t.Run("rm waits, and leaves the user's file", func(t *testing.T) {
		server.Hold(script.Answer)
		deletes := server.Count("POST /delete")
		ask := s.Begin(s.Command("ask", "--stream", "q"))
		testkit.Eventually(t, "the answer has begun", func() bool { return ask.Stdout.Has("Hello") })
		remove := s.Begin(s.Command("models", "rm", "mine", "--yes"))
		testkit.Eventually(t, "rm waits", func() bool { return len(s.SlotQueue().Waiting) == 1 })
		testkit.Equal(t, "deletes so far", server.Count("POST /delete"), deletes)
		server.LetGo()
		testkit.Equal(t, "the answer", ask.Wait().Stdout, harness.StandinAnswer)
		testkit.Contains(t, remove.Wait().Stdout, "freed 2.0 MiB", "aliases: gpt-4o")
		testkit.Equal(t, "the user's file is whole", testkit.ReadFile(t, file) == weights, true)
		testkit.Equal(t, "the default", s.Must("models", "default"), "tiny-a\n")
	})
}

func TestTheContextShownIsNoMoreThanTheModelWasTrainedOn(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	short := script.Model{ID: "short", Labels: []string{"chat"}, Downloaded: true, TrainedContext: 2048}
	s.InstallLemonade(harness.PinnedLemonade).Set(script.Behaviour{Models: []script.Model{short}})
	s.Must("models", "load", "short")
	testkit.Equal(t, "in models show", harness.Parse[client.ModelDetails](t, s.Must("models", "show", "short", "--json")).ContextSize, 2048)
	testkit.Equal(t, "in ps", harness.Parse[client.Overview](t, s.Must("ps", "--json")).Models[0].ContextSize, 2048)
}

func TestModelVerbsLeaveAnExternalServerUnchanged(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	server := s.ExternalLemonade("")
	s.Setenv("LEMONADE_BASE_URL=" + server.Endpoint().BaseURL)
	testkit.WriteFile(t, filepath.Join(s.Dir, "mine.gguf"), harness.EmptyGGUF)
	for _, line := range []string{"rm tiny-a", "import mine.gguf", "set tiny-a --idle 5m"} {
		s.Fails(1, strings.Fields("models "+line), "changes nothing on the external server")
	}
	s.Must("models", "alias", "gpt-4o", "tiny-b")
	s.Must("ask", "-m", "gpt-4o", "q")
	testkit.Contains(t, server.LastChat(), `"model":"tiny-b"`)
	testkit.Equal(t, "changes", server.Count("POST /delete")+server.Count("POST /pull"), 0)
}

func TestDownloadOnDemand(t *testing.T) {
	t.Parallel()
	const missing = "Qwen3-0.6B-GGUF"
	s := harness.NewScratch(t)
	server := s.InstallLemonade(harness.PinnedLemonade).Hold(script.Pull)
	downloading := func() bool { return strings.Contains(s.Must("ps"), "DOWNLOADING") }

	t.Run("a setting refuses it", func(*testing.T) {
		s.Must("config", "set", "download_on_demand", "false")
		s.Fails(1, []string{"ask", "-m", missing, "q"}, "download_on_demand", "gaiad models pull "+missing)
		s.Must("config", "set", "download_on_demand", "true")
	})
	t.Run("a person is asked first", func(t *testing.T) {
		harness.NeedTerminal(t)
		ask := s.OpenTerminal("ask", "-m", missing, "q")
		ask.Until("Download it?")
		testkit.Equal(t, "exit code", ask.Type("n\r").ExitCode(), 1)
		testkit.Equal(t, "pulls", server.Count("POST /pull"), 0)
	})
	t.Run("it shows, leaves the slot free, and stops with its caller", func(t *testing.T) {
		defer server.LetGo() // also after a skip
		harness.OnlyOn(t, "it sends SIGINT", "linux", "darwin")
		ask := s.Begin(s.Command("ask", "-m", missing, "q"))
		testkit.Eventually(t, "ps shows it", downloading)
		testkit.Equal(t, "another's answer", s.Must("ask", "q"), harness.StandinAnswer)
		harness.PressCtrlC(t, ask.Process)
		testkit.Eventually(t, "it has stopped", func() bool { return !downloading() })
		server.LetGo()
		testkit.Contains(t, s.Must("models", "show", missing), "not downloaded")
	})
	t.Run("the answer follows it", func(t *testing.T) {
		testkit.Equal(t, "the answer", s.Fails(0, []string{"ask", "-m", missing, "q"}, "Downloading "+missing).Stdout, harness.StandinAnswer)
	})
	t.Run("a schedule gets it too", func(t *testing.T) {
		s.Must("models", "rm", missing, "--yes")
		s.Must("schedule", "add", "--name", "tea", "--cron", "0 0 1 1 *", "--prompt", "q", "--model", missing)
		testkit.Equal(t, "the answer", s.Must("schedule", "run", "tea"), harness.StandinAnswer)
		s.AwaitEvents("routine", "schedule tea asked for it")
	})
	t.Run("and so does the port, through an alias", func(t *testing.T) {
		app := s.EnableOpenAI()
		s.Must("openai", "key", "allow", "app", "download")
		s.Must("models", "rm", missing, "--yes")
		s.Must("models", "alias", "gpt-4o", missing)
		server.Hold(script.Pull)
		_, leave := app.BeginChat("gpt-4o")
		testkit.Eventually(t, "ps shows it", downloading)
		testkit.Equal(t, "the slot is free", s.SlotQueue().Active == nil, true)
		leave()
		testkit.Eventually(t, "it has stopped", func() bool { return !downloading() })
		server.LetGo()
		app.Attempt(app.ChatRequest("gpt-4o", false)).Want(200, "Hello")
		testkit.Contains(t, server.LastChat(), `"model":"`+missing+`"`)
		app.Attempt(app.ChatRequest("tiny-c", false)).Want(404, "model_not_found", "try tiny-a")
	})
}
