package integration

import (
	"fmt"
	"slices"
	"testing"

	"gaiad/client"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

func (s *scratch) listedModel(id string) client.Model {
	s.t.Helper()
	models := parse[client.Models](s.t, s.must("models", "list", "--all", "--json")).Models
	i := slices.IndexFunc(models, func(m client.Model) bool { return m.ID == id })
	if i < 0 {
		s.t.Fatalf("%s is not among %v", id, models)
	}
	return models[i]
}

func TestModelsPullLoadAndUnload(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	server := s.installLemonade(pinnedLemonade)
	const qwen = "Qwen3-0.6B-GGUF"
	s.fails(1, []string{"models", "load", qwen}, "gaiad models pull "+qwen)
	s.fails(1, []string{"models", "load", "nope"}, "list --all")
	s.fails(1, []string{"models", "pull", "nope"}, "--checkpoint")
	pulled := s.run("models", "pull", qwen)
	testkit.Equal(t, "stdout", pulled.stdout, "Downloaded "+qwen+"\n")
	testkit.Contains(t, pulled.stderr, "100%")
	testkit.Contains(t, s.must("models", "pull", qwen), "already")
	s.must("models", "pull", "mine", "--checkpoint", "a/b:Q8_0", "--embedding")

	for _, model := range []string{qwen, qwen, "user.mine"} {
		testkit.Contains(t, s.must("models", "load", model), "is loaded")
	}
	loads := server.seen("POST /load")
	testkit.Equal(t, "loads", len(loads), 2)
	testkit.Equal(t, "the chat model's", loads[0].Body, `{"model_name":"`+qwen+`","ctx_size":65536}`)
	testkit.Equal(t, "the embedding model's", loads[1].Body, `{"model_name":"user.mine"}`)
	testkit.Contains(t, s.must("models", "list"), qwen+"  loaded", "downloaded")

	testkit.Equal(t, "one", s.must("models", "unload", qwen), "Unloaded "+qwen+"\n")
	testkit.Equal(t, "again", s.must("models", "unload", qwen), qwen+" is not loaded\n")
	testkit.Equal(t, "all", s.must("models", "unload"), "Unloaded mine\n")
	testkit.Equal(t, "models left", len(server.loaded()), 0)
}

func TestModelsWaitForTheAnswerInProgress(t *testing.T) {
	s, server, app := openAIHome(t)
	for _, verb := range [][]string{{"models", "load", "tiny-b"}, {"models", "unload"}} {
		before := server.count("POST /load") + server.count("POST /unload")
		server.hold(script.Answer)
		stream := app.firstToken()
		command := s.begin(s.command(verb...))
		s.awaitSlotQueue("app", 1)
		testkit.Equal(t, "calls during the answer", server.count("POST /load")+server.count("POST /unload"), before)
		server.letGo()
		testkit.Contains(t, restOf(t, stream), "[DONE]")
		done := command.wait()
		testkit.Equal(t, "exit code", done.code, 0)
		testkit.Contains(t, done.stderr, "Waiting")
	}
	testkit.Equal(t, "models left", len(server.loaded()), 0)
}

func TestModelsKeptOutlastAnAppAndARestart(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	server := s.installLemonade(pinnedLemonade)
	testkit.Contains(t, s.must("models", "load", "tiny-a", "--keep"), "kept")
	s.must("stop")
	s.start()
	server.await(script.Loaded, 2)

	app := s.call("POST", "/host/v1/lemonade/clients", fmt.Sprintf(`{"kind":"app","pids":[%d],"client_id":"some-app"}`, server.state().PID))
	app.want(200)
	s.call("DELETE", "/host/v1/lemonade/clients/some-app", "").want(200).wantFields("unloaded", "false")
	status := s.call("GET", "/host/v1/lemonade/status", "")
	testkit.Contains(t, status.field("use", "held_by"), "the kept model tiny-a")
	testkit.Equal(t, "the idle stop", status.field("use", "stop_in_seconds"), "null")
	model := s.listedModel("tiny-a")
	testkit.Equal(t, "loaded and kept", model.Loaded && model.Kept, true)

	s.must("models", "unload", "tiny-a")
	testkit.Eventually(t, "the idle stop is planned", func() bool {
		return s.call("GET", "/host/v1/lemonade/status", "").field("use", "stop_in_seconds") != "null"
	})
	s.must("restart")
	testkit.Equal(t, "kept after unload and a restart", s.listedModel("tiny-a").Kept, false)
}

func TestModelsAreReadyAtStart(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	server := s.installLemonade(pinnedLemonade)
	s.must("config", "set", "preload_model", "tiny-b")
	s.start()
	server.await(script.Loaded, 1)
	model := s.listedModel("tiny-b")
	testkit.Equal(t, "loaded, and subject to the idle rules", model.Loaded && !model.Kept, true)

	s.must("stop")
	s.must("config", "set", "preload_model", "nope")
	testkit.WriteFile(t, s.paths.InHost("gaiad-openai-kept.json"), `{"format":1,"models":["tiny-a"]}`) // as the first release wrote it
	s.start()
	server.await(script.Loaded, 2)
	testkit.Equal(t, "the kept model", server.seen(script.Loaded)[1].Body, "tiny-a")
	testkit.Contains(t, s.log(), "cannot load nope, though preload_model names it")
}
