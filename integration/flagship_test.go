package integration

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

const modelAnswer = "Hello from model A.\n"

var releasedAgent = agentscript.Behaviour{UsesVariables: true, APIVersion: "2.12"}

func TestFlagshipAnswersAfterInit(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	mirror := s.mirror(releaseArchive(t, testkit.ReadFile(t, standin(t, "lemond"))))
	s.hub().publish("gaia", "0.1.1", releasedAgent)
	got := s.run(mirror.with("init")...)
	testkit.Contains(t, got.stdout+got.stderr, "The flagship agent works", "Ready")
	testkit.Equal(t, "the answer", s.must("ask", "hello"), modelAnswer)

	server, flagship := s.lemond(), s.agent("gaia")
	key, pid := server.state().APIKey, *flagship.entry().PID
	s.must("lemonade", "stop")
	testkit.Equal(t, "the answer to a client that starts no server", flagship.query("hello").last().Answer, "Hello from model A.")
	testkit.Equal(t, "Lemonade has a new key", server.state().APIKey != key, true)
	testkit.Equal(t, "the agent's process", *flagship.entry().PID, pid)
	testkit.Equal(t, "doctor's test", s.wantHealthy().stateOf("answers"), "ok: tested gaia by question")

	server.set(script.Behaviour{Fault: script.SwapRace})
	s.wantProblem("answers", "gaia cannot use the model", "Couldn't reach the local LLM")
}

func TestInitIsNotReadyWhileTheFlagshipIsNot(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.installLemonade(pinnedLemonade)
	s.installAgent("gaia").set(agentscript.Behaviour{NotReady: "the model is missing"})
	testkit.Equal(t, "stdout", s.fails(1, []string{"init"}, "gaia cannot use the model: the model is missing").stdout, "")
	s.initCheck(3, "--load").want(0, "the model is missing")
}

func TestModelProxy(t *testing.T) {
	t.Parallel()
	t.Run("only agents that cannot find Lemonade get the variables", func(t *testing.T) {
		t.Parallel()
		s := newScratch(t)
		s.must("agents", "add", "plain", "--", standin(t, "agent"))
		s.must("agents", "add", "asking", "--model-proxy", "--", standin(t, "agent"))
		s.installAgent("gaia")
		s.installAgent("email")
		address := s.start().URL() + "/api/v1"
		for _, c := range []struct{ id, version, want string }{
			{"gaia", "0.1.1", address}, {"gaia", "0.1.2", ""}, {"email", "0.6.0", address}, {"email", "0.7.0", ""},
			{"plain", "", ""}, {"asking", "", address},
		} {
			a := s.agent(c.id)
			if c.version != "" {
				a.writeSentinel(c.version)
			}
			a.ensure()
			env := a.self().Env
			testkit.Equal(t, c.id+" "+c.version, env["LEMONADE_BASE_URL"], c.want)
			testkit.Equal(t, "it has a key", env["LEMONADE_API_KEY"] != "", c.want != "")
			s.must("stop-agent", c.id)
		}
	})
	t.Run("the key opens the model server's API and nothing else, while the agent runs", func(t *testing.T) {
		t.Parallel()
		s := newScratch(t)
		server, flagship := s.installLemonade(pinnedLemonade), s.installAgent("gaia")
		flagship.writeSentinel("0.1.1")
		daemon := s.start()
		token := flagship.ensure().Token
		key := flagship.self().Env["LEMONADE_API_KEY"]
		call := func(method, path, key string) reply {
			return send(t, newRequest(t, method, daemon.URL()+path, key, ""))
		}
		call("GET", "/api/v1/models", key).want(200, "tiny-a")
		call("POST", "/api/v1/%2e%2e/%2e%2e/internal/shutdown", key).want(404)
		call("GET", "/host/v1/status", key).want(401)
		for _, other := range []string{"", token, server.state().APIKey} {
			call("GET", "/api/v1/models", other).want(401)
		}
		s.must("stop-agent", "gaia")
		call("GET", "/api/v1/models", key).want(401)
	})
	t.Run("it follows a switch to a saved external server", func(t *testing.T) {
		t.Parallel()
		s := newScratch(t)
		external := s.externalLemonade("their key")
		s.setenv("LEMONADE_API_KEY=their key")
		s.installAgent("gaia").set(releasedAgent).writeSentinel("0.1.1")
		s.must("start-agent", "gaia")
		s.must("init", "--lemonade-url", external.endpoint().BaseURL)
		testkit.Equal(t, "the answer", s.must("ask", "hello"), modelAnswer)
	})
}

func TestFlagshipProgram(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	flagship := s.installAgent("gaia")
	s.start()
	refused := func(kind string, parts ...string) {
		t.Helper()
		testkit.Equal(t, "the kind", flagship.tryEnsure("").want(502, parts...).header.Get("X-GAIA-Error-Kind"), kind)
	}
	flagship.tryEnsure("").want(200).wantFields("harness", `"gaiapy"`, "stale_harness", "")
	s.must("config", "set", "flagship_agent", "gaiacpp")
	flagship.tryEnsure("").want(200).wantFields("harness", `"gaiapy"`, "stale_harness", "true")
	s.must("stop-agent", "gaia")
	refused("harness_missing", "gaiacpp", "flagship_agent gaiapy")

	native := filepath.Join(s.paths.Root, "bin", exeName("gaiacpp"))
	s.install(standin(t, "agent"), native)
	refused("start_failed", "does not answer --version")
	testkit.WriteFile(t, native+".json", `{"PrintsVersion": "gaiacpp 0.26.0-rc.3"}`)
	record := filepath.Join(s.paths.Root, "bin", "gaiacpp.install.json")
	testkit.WriteFile(t, record, fmt.Sprintf(`{"version": "0.26.0", "sha256": "%x"}`, sha256.Sum256(nil)))
	refused("start_failed", "has changed since it was installed")
	testkit.Check(t, os.Remove(record))
	flagship.tryEnsure("").want(200).wantFields("program", `"gaiacpp"`, "mode", `"user"`)
	testkit.Equal(t, "the program that runs", flagship.self().Args[0], native)

	flagship.tryEnsure(`{"program": "no/name"}`).want(400)
	flagship.tryEnsure(`{"program": "gaiapy"}`).want(409, "replace_program")
	flagship.tryEnsure(`{"program": "gaiapy", "replace_program": true}`).want(200).wantFields("program", `"gaiapy"`)
	s.must("stop-agent", "gaia")
	testkit.Equal(t, "a stopped agent's program", flagship.entry().Program, nil)
	s.must("config", "set", "flagship_agent", "gaiacode")
	refused("harness_unavailable", "gaiacode")
}
