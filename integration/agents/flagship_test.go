package agents

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gaiad/client"
	"gaiad/integration/internal/harness"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

var releasedAgent = agentscript.Behaviour{UsesVariables: true, APIVersion: "2.12", NoDecisions: true}

func TestFlagshipAnswersAfterInit(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	mirror := s.Mirror(harness.ReleaseArchive(t, testkit.ReadFile(t, harness.Standin(t, "lemond"))))
	s.Hub().Publish("gaia", "0.1.1", releasedAgent)
	got := s.Run(mirror.With("init")...)
	testkit.Contains(t, got.Stdout+got.Stderr, "The flagship agent works", "Ready")
	testkit.Equal(t, "the answer", s.Must("ask", "hello"), harness.ModelAnswer)

	server, flagship := s.Lemond(), s.Agent("gaia")
	key, pid := server.State().APIKey, *flagship.Entry().PID
	s.Must("lemonade", "stop")
	testkit.Equal(t, "the answer to a client that starts no server", flagship.Query("hello").Last().Answer, "Hello from model A.")
	testkit.Equal(t, "Lemonade has a new key", server.State().APIKey != key, true)
	testkit.Equal(t, "the agent's process", *flagship.Entry().PID, pid)
	testkit.Equal(t, "doctor's test", s.WantHealthy().StateOf("answers"), "ok: tested gaia by its model")
	queries := slices.DeleteFunc(flagship.Self().Seen, func(r agentscript.Request) bool { return !strings.HasSuffix(r.Path, "/query") })
	testkit.Equal(t, "the questions that it would remember", len(queries), 2)

	server.Set(script.Behaviour{Fault: script.SwapRace})
	s.WantProblem("answers", "gaia cannot use the model")
}

// withReleasedFlagship is a home that has the flagship 0.1.1 and its chat model.
func withReleasedFlagship(t *testing.T, more ...script.Model) (*harness.Scratch, *harness.Lemond, *harness.Agent) {
	s := harness.NewScratch(t)
	models := append([]script.Model{{ID: "Gemma-4-E4B-it-GGUF", Labels: []string{"chat"}, Downloaded: true}}, more...)
	server := s.InstallLemonade(harness.PinnedLemonade).Set(script.Behaviour{Models: models})
	flagship := s.InstallAgent("gaia").Set(releasedAgent)
	flagship.WriteSentinel("0.1.1")
	return s, server, flagship
}

func TestAColdQuestionLoadsTheModelOnce(t *testing.T) {
	t.Parallel()
	s, server, flagship := withReleasedFlagship(t)
	began := time.Now()
	s.Start()
	server.Hold(script.Start)
	asking := s.Begin(s.Command("ask", "hello"))
	flagship.Await(client.AgentRunning) // beside Lemonade's start
	server.LetGo()
	testkit.Equal(t, "the answer", asking.Wait().Stdout, harness.ModelAnswer)
	testkit.Equal(t, "loads for ask", server.Count(script.Loaded), 1)
	lists := server.Count("GET /models")
	s.Must("ask", "again")
	s.Must("ask", "-m", "gemma-4-e4b-it-gguf", "again")
	due := int(time.Since(began) / (10 * time.Second)) // an older list is fetched again in the background
	if read := server.Count("GET /models") - lists; read > due {
		t.Errorf("two warm asks read the slow catalog %d times, want %d", read, due)
	}

	s.Must("schedule", "add", "--name", "daily", "--cron", "@daily", "--agent", "gaia", "--prompt", "hello")
	s.Must("stop")
	s.Must("schedule", "run", "daily")
	testkit.Equal(t, "loads with a schedule's", server.Count(script.Loaded), 2)
}

func TestInitFetchesTheFlagshipsOwnEmbedder(t *testing.T) {
	t.Parallel()
	const nomic, off = "nomic-embed-text-v2-moe-GGUF", "memory and document search are off"
	for name, c := range map[string]struct {
		embedder script.Model
		profile  string
		want     string
	}{
		"it works":        {script.Model{ID: nomic}, "chat", nomic + " works"},
		"it cannot load":  {script.Model{ID: nomic, Broken: true}, "chat", off},
		"it is not known": {script.Model{ID: "other"}, "chat", off},
		"no embedder":     {script.Model{ID: nomic}, "minimal", off},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.embedder.Labels = []string{"embeddings"}
			s, _, _ := withReleasedFlagship(t, c.embedder)
			s.InitCheck(1, "-p", "chat").Want(0, off)
			s.Fails(0, []string{"init", "-p", c.profile}, c.want)
			testkit.Equal(t, "it was fetched", strings.Contains(s.Must("models", "list"), nomic), c.embedder.ID == nomic && c.profile == "chat")
		})
	}
}

func TestInitIsNotReadyWhileTheFlagshipIsNot(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.InstallLemonade(harness.PinnedLemonade)
	s.InstallAgent("gaia").Set(agentscript.Behaviour{NotReady: "the model is missing"})
	testkit.Equal(t, "stdout", s.Fails(1, []string{"init"}, "gaia cannot use the model: the model is missing").Stdout, "")
	s.InitCheck(3, "--load").Want(0, "the model is missing")
}

func TestModelProxy(t *testing.T) {
	t.Parallel()
	t.Run("only agents that cannot find Lemonade get the variables", func(t *testing.T) {
		t.Parallel()
		s := harness.NewScratch(t)
		s.Must("agents", "add", "plain", "--", harness.Standin(t, "agent"))
		s.Must("agents", "add", "asking", "--model-proxy", "--", harness.Standin(t, "agent"))
		s.InstallAgent("gaia")
		s.InstallAgent("email")
		address := s.Start().URL() + "/api/v1"
		for _, c := range []struct{ id, version, want string }{
			{"gaia", "0.1.1", address}, {"gaia", "0.1.2", ""}, {"email", "0.6.0", address}, {"email", "0.7.0", ""},
			{"plain", "", ""}, {"asking", "", address},
		} {
			a := s.Agent(c.id)
			if c.version != "" {
				a.WriteSentinel(c.version)
			}
			a.Ensure()
			env := a.Self().Env
			testkit.Equal(t, c.id+" "+c.version, env["LEMONADE_BASE_URL"], c.want)
			testkit.Equal(t, "it has a key", env["LEMONADE_API_KEY"] != "", c.want != "")
			s.Must("stop-agent", c.id)
		}
	})
	t.Run("the key opens the model server's API and nothing else, while the agent runs", func(t *testing.T) {
		t.Parallel()
		s := harness.NewScratch(t)
		server, flagship := s.InstallLemonade(harness.PinnedLemonade), s.InstallAgent("gaia")
		flagship.WriteSentinel("0.1.1")
		daemon := s.Start()
		token := flagship.Ensure().Token
		key := flagship.Self().Env["LEMONADE_API_KEY"]
		call := func(method, path, key string) harness.Reply {
			return harness.Send(t, harness.NewRequest(t, method, daemon.URL()+path, key, ""))
		}
		call("GET", "/api/v1/models", key).Want(200, "tiny-a")
		call("POST", "/api/v1/%2e%2e/%2e%2e/internal/shutdown", key).Want(404)
		call("GET", "/host/v1/status", key).Want(401)
		for _, other := range []string{"", token, server.State().APIKey} {
			call("GET", "/api/v1/models", other).Want(401)
		}
		s.Must("stop-agent", "gaia")
		call("GET", "/api/v1/models", key).Want(401)
	})
	t.Run("it follows a switch to a saved external server", func(t *testing.T) {
		t.Parallel()
		s := harness.NewScratch(t)
		external := s.ExternalLemonade("their key")
		s.Setenv("LEMONADE_API_KEY=their key")
		s.InstallAgent("gaia").Set(releasedAgent).WriteSentinel("0.1.1")
		s.Must("start-agent", "gaia")
		s.Must("init", "--lemonade-url", external.Endpoint().BaseURL)
		testkit.Equal(t, "the answer", s.Must("ask", "hello"), harness.ModelAnswer)
	})
}

func TestFlagshipProgram(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	flagship := s.InstallAgent("gaia")
	s.Start()
	refused := func(kind string, parts ...string) {
		t.Helper()
		testkit.Equal(t, "the kind", flagship.TryEnsure("").Want(502, parts...).Header.Get("X-GAIA-Error-Kind"), kind)
	}
	flagship.TryEnsure("").Want(200).WantFields("harness", `"gaiapy"`, "stale_harness", "")
	s.Must("config", "set", "flagship_agent", "gaiacpp")
	flagship.TryEnsure("").Want(200).WantFields("harness", `"gaiapy"`, "stale_harness", "true")
	s.Must("stop-agent", "gaia")
	refused("harness_missing", "gaiacpp", "flagship_agent gaiapy")

	native := filepath.Join(s.Paths.Root, "bin", harness.ExeName("gaiacpp"))
	s.Install(harness.Standin(t, "agent"), native)
	refused("start_failed", "does not answer --version")
	testkit.WriteFile(t, native+".json", `{"PrintsVersion": "gaiacpp 0.26.0-rc.3"}`)
	record := filepath.Join(s.Paths.Root, "bin", "gaiacpp.install.json")
	testkit.WriteFile(t, record, fmt.Sprintf(`{"version": "0.26.0", "sha256": "%x"}`, sha256.Sum256(nil)))
	refused("start_failed", "has changed since it was installed")
	testkit.Check(t, os.Remove(record))
	flagship.TryEnsure("").Want(200).WantFields("program", `"gaiacpp"`, "mode", `"user"`)
	testkit.Equal(t, "the program that runs", flagship.Self().Args[0], native)

	flagship.TryEnsure(`{"program": "no/name"}`).Want(400)
	flagship.TryEnsure(`{"program": "gaiapy"}`).Want(409, "replace_program")
	flagship.TryEnsure(`{"program": "gaiapy", "replace_program": true}`).Want(200).WantFields("program", `"gaiapy"`)
	s.Must("stop-agent", "gaia")
	testkit.Equal(t, "a stopped agent's program", flagship.Entry().Program, nil)
	s.Must("config", "set", "flagship_agent", "gaiacode")
	refused("harness_unavailable", "gaiacode")
}
