package models

import (
	"fmt"
	"slices"
	"testing"

	"gaiad/client"
	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

func listedModel(s *harness.Scratch, id string) client.Model {
	s.T.Helper()
	models := harness.Parse[client.Models](s.T, s.Must("models", "list", "--all", "--json")).Models
	i := slices.IndexFunc(models, func(m client.Model) bool { return m.ID == id })
	if i < 0 {
		s.T.Fatalf("%s is not among %v", id, models)
	}
	return models[i]
}

func TestModelsPullLoadAndUnload(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	server := s.InstallLemonade(harness.PinnedLemonade)
	const qwen = "Qwen3-0.6B-GGUF"
	s.Fails(1, []string{"models", "load", qwen}, "gaiad models pull "+qwen)
	s.Fails(1, []string{"models", "load", "nope"}, "list --all")
	s.Fails(1, []string{"models", "pull", "nope"}, "--checkpoint")
	pulled := s.Run("models", "pull", qwen)
	testkit.Equal(t, "stdout", pulled.Stdout, "Downloaded "+qwen+"\n")
	testkit.Contains(t, pulled.Stderr, "100%")
	testkit.Contains(t, s.Must("models", "pull", qwen), "already")
	s.Must("models", "pull", "mine", "--checkpoint", "a/b:Q8_0", "--embedding")

	for _, model := range []string{qwen, qwen, "user.mine"} {
		testkit.Contains(t, s.Must("models", "load", model), "is loaded")
	}
	loads := server.Seen("POST /load")
	testkit.Equal(t, "loads", len(loads), 2)
	testkit.Equal(t, "the chat model's", loads[0].Body, `{"model_name":"`+qwen+`","ctx_size":65536}`)
	testkit.Equal(t, "the embedding model's, as the server lists it", loads[1].Body, `{"model_name":"mine","ctx_size":2048}`)
	testkit.Contains(t, s.Must("models", "list"), qwen+"  loaded", "downloaded")

	testkit.Equal(t, "one", s.Must("models", "unload", qwen), "Unloaded "+qwen+"\n")
	testkit.Equal(t, "again", s.Must("models", "unload", qwen), qwen+" is not loaded\n")
	testkit.Equal(t, "all", s.Must("models", "unload"), "Unloaded mine\n")
	testkit.Equal(t, "models left", len(server.Loaded()), 0)
}

func TestModelsWaitForTheAnswerInProgress(t *testing.T) {
	s, server, app := harness.OpenAIHome(t)
	for _, verb := range [][]string{{"models", "load", "tiny-b"}, {"models", "unload"}} {
		before := server.Count("POST /load") + server.Count("POST /unload")
		server.Hold(script.Answer)
		stream := app.FirstToken()
		command := s.Begin(s.Command(verb...))
		s.AwaitSlotQueue("app", 1)
		testkit.Equal(t, "calls during the answer", server.Count("POST /load")+server.Count("POST /unload"), before)
		server.LetGo()
		testkit.Contains(t, harness.RestOf(t, stream), "[DONE]")
		done := command.Wait()
		testkit.Equal(t, "exit code", done.Code, 0)
		testkit.Contains(t, done.Stderr, "Waiting")
	}
	testkit.Equal(t, "models left", len(server.Loaded()), 0)
}

func TestModelsKeptOutlastAnAppAndARestart(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	server := s.InstallLemonade(harness.PinnedLemonade)
	server.Set(script.Behaviour{Models: append(script.DefaultModels(), script.Model{ID: "embed", Labels: []string{"embeddings"}, Downloaded: true})})
	testkit.Contains(t, s.Must("models", "load", "tiny-a", "--keep"), "kept")
	s.Must("stop")
	s.Start()
	server.Await(script.Loaded, 2)

	app := s.Call("POST", "/host/v1/lemonade/clients", fmt.Sprintf(`{"kind":"app","pids":[%d],"client_id":"some-app"}`, server.State().PID))
	app.Want(200)
	server.Load("embed")
	s.Call("DELETE", "/host/v1/lemonade/clients/some-app", "").Want(200).WantFields("unloaded", "false")
	testkit.Eventually(t, "the other model goes with the app", func() bool { return server.Loaded()["embed"] == 0 })
	status := s.Call("GET", "/host/v1/lemonade/status", "")
	testkit.Contains(t, status.Field("use", "held_by"), "the kept model tiny-a")
	testkit.Equal(t, "the idle stop", status.Field("use", "stop_in_seconds"), "null")
	model := listedModel(s, "tiny-a")
	testkit.Equal(t, "loaded and kept", model.Loaded && model.Kept, true)

	s.Must("models", "unload", "tiny-a")
	testkit.Eventually(t, "the idle stop is planned", func() bool {
		return s.Call("GET", "/host/v1/lemonade/status", "").Field("use", "stop_in_seconds") != "null"
	})
	s.Must("restart")
	testkit.Equal(t, "kept after unload and a restart", listedModel(s, "tiny-a").Kept, false)
}

func TestModelsAreReadyAtStart(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	server := s.InstallLemonade(harness.PinnedLemonade)
	s.Must("config", "set", "preload_model", "tiny-b")
	s.Start()
	server.Await(script.Loaded, 1)
	model := listedModel(s, "tiny-b")
	testkit.Equal(t, "loaded, and subject to the idle rules", model.Loaded && !model.Kept, true)

	s.Must("stop")
	s.Must("config", "set", "preload_model", "nope")
	testkit.WriteFile(t, s.Paths.InHost("gaiad-openai-kept.json"), `{"format":1,"models":["tiny-a"]}`) // as the first release wrote it
	s.Start()
	server.Await(script.Loaded, 2)
	testkit.Equal(t, "the kept model", server.Seen(script.Loaded)[1].Body, "tiny-a")
	s.AwaitLog("cannot load nope, though preload_model names it")
}
