package integration

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/loopback"
	"gaiad/internal/modelserver"
	"gaiad/internal/safefile"
	"gaiad/internal/testkit"
	"gaiad/internal/textfile"
)

// lemond is a test's hold on the stand-in Lemonade: how it behaves, and what it was asked.
type lemond struct {
	s        *scratch
	cache    string
	external modelserver.Endpoint // empty for the home's own
}

// lemond returns the home's own stand-in, whether or not it is installed yet.
func (s *scratch) lemond() *lemond {
	return &lemond{s: s, cache: filepath.Join(s.paths.Lemonade, "cache")}
}

// installLemonade puts the stand-in where `gaia init` puts the real server.
func (s *scratch) installLemonade(version string) *lemond {
	s.t.Helper()
	dist := filepath.Join(s.paths.Lemonade, "dist", version)
	s.install(standin(s.t, "lemond"), filepath.Join(dist, exeName("lemond")))
	testkit.Check(s.t, os.Link(filepath.Join(dist, exeName("lemond")), filepath.Join(dist, exeName("lemonade"))))
	return s.lemond()
}

// externalLemonade runs a stand-in that is not the home's, and that asks for key unless that is empty.
// Nothing points at it yet: its address is endpoint().BaseURL.
func (s *scratch) externalLemonade(key string) *lemond {
	s.t.Helper()
	cache, err := os.MkdirTemp(s.dir, "external")
	testkit.Check(s.t, err)
	endpoint, _ := s.runLemond(standin(s.t, "lemond"), key, cache)
	return &lemond{s: s, cache: cache, external: endpoint}
}

// runLemond starts a stand-in as a person would, and waits until it serves.
func (s *scratch) runLemond(program, key string, folders ...string) (modelserver.Endpoint, *running) {
	s.t.Helper()
	for {
		port, err := loopback.FreePort()
		testkit.Check(s.t, err)
		cmd := s.commandOf(program, append(folders, "--port", strconv.Itoa(port))...)
		cmd.Env = append(cmd.Env, "XDG_RUNTIME_DIR="+s.dir, "LEMONADE_API_KEY="+key)
		server := s.begin(cmd)
		testkit.Eventually(s.t, "the stand-in has tried its port", func() bool {
			return server.stdout.String()+server.stderr.String() != ""
		})
		if failure := server.stderr.String(); !strings.Contains(failure, "already in use") {
			testkit.Equal(s.t, "the stand-in's errors", failure, "")
			return modelserver.Endpoint{BaseURL: loopback.URL(port) + "/api/v1", Key: key}, server
		}
	}
}

// set replaces the behaviour, for a running server as well as for later ones.
func (l *lemond) set(behaviour script.Behaviour) *lemond {
	l.s.t.Helper()
	testkit.Check(l.s.t, os.MkdirAll(l.cache, 0o700))
	testkit.Check(l.s.t, safefile.WriteJSON(filepath.Join(l.cache, script.BehaviourFile), behaviour))
	return l
}

// hold makes these steps wait, lets all others go, and keeps the rest of the behaviour.
func (l *lemond) hold(steps ...script.Step) *lemond {
	l.s.t.Helper()
	var behaviour script.Behaviour
	_ = textfile.ReadJSON(filepath.Join(l.cache, script.BehaviourFile), &behaviour) // there may be none yet
	behaviour.Hold = steps
	return l.set(behaviour)
}

// letGo ends every hold.
func (l *lemond) letGo() { l.hold() }

// seen returns the entries for a request, as in "POST /unload", or for one of script's words.
func (l *lemond) seen(what string) (entries []script.Entry) {
	log, _ := os.ReadFile(filepath.Join(l.cache, script.RecordFile))
	for line := range strings.Lines(string(log)) {
		var entry script.Entry
		if json.Unmarshal([]byte(line), &entry) == nil && entry.What == what {
			entries = append(entries, entry)
		}
	}
	return entries
}

func (l *lemond) count(what string) int { return len(l.seen(what)) }

// await waits until what has been seen at least so many times.
func (l *lemond) await(what string, times int) {
	l.s.t.Helper()
	testkit.Eventually(l.s.t, "Lemonade has seen "+what, func() bool { return l.count(what) >= times })
}

// state is the home's state.json.
func (l *lemond) state() (state modelserver.State) {
	l.s.t.Helper()
	testkit.Check(l.s.t, textfile.ReadJSON(modelserver.StatePath(l.s.paths), &state))
	return state
}

func (l *lemond) endpoint() modelserver.Endpoint {
	l.s.t.Helper()
	if l.external.BaseURL != "" {
		return l.external
	}
	return l.state().Endpoint()
}

// call talks to the server directly, as GAIA's clients do.
func (l *lemond) call(method, path, body string) reply {
	l.s.t.Helper()
	endpoint := l.endpoint()
	return send(l.s.t, newRequest(l.s.t, method, endpoint.BaseURL+path, endpoint.Key, body))
}

// load loads a model and returns the pid of its process.
func (l *lemond) load(model string) int {
	l.s.t.Helper()
	l.call("POST", "/load", `{"model_name":"`+model+`"}`).want(200)
	return l.loaded()[model]
}

// loaded maps each loaded model to the pid of its process.
func (l *lemond) loaded() map[string]int {
	l.s.t.Helper()
	pids := map[string]int{}
	for _, model := range parse[[]struct {
		Name string `json:"model_name"`
		PID  int    `json:"pid"`
	}](l.s.t, l.call("GET", "/health", "").want(200).field("all_models_loaded")) {
		pids[model.Name] = model.PID
	}
	return pids
}

func TestStandinLemondSwapsModelsThroughOneSlot(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	server := s.externalLemonade("key")
	send(t, newRequest(t, "GET", server.endpoint().BaseURL+"/health", "wrong", "")).want(401)
	first := s.process(server.load("tiny-a"))
	server.call("POST", "/chat/completions", `{"model":"tiny-b","messages":[],"stream":true}`).want(200, `" from"`, "[DONE]")
	testkit.Equal(t, "evictions", server.count(script.Evicted), 1)
	testkit.Equal(t, "the evicted model's process lives", first.Alive(), false)
	server.call("POST", "/pull", `{"model_name":"user.e","checkpoint":"a/b:Q8_0","recipe":"llamacpp","embedding":true,"stream":true}`).
		want(200, "event: progress", "event: complete")
	server.call("POST", "/embeddings", `{"model":"user.e","input":"hi"}`).want(200, `"embedding":[`)
	testkit.Equal(t, "loaded models", len(server.loaded()), 2)
}
