package harness

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"gaiad/client"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/loopback"
	"gaiad/internal/modelserver"
	"gaiad/internal/safefile"
	"gaiad/internal/testkit"
	"gaiad/internal/textfile"
	"gaiad/lemonade"
)

// Lemond is a test's hold on the stand-in Lemonade: how it behaves, and what it was asked.
type Lemond struct {
	S        *Scratch
	Cache    string
	external modelserver.Endpoint // empty for the home's own
}

// Lemond returns the home's own stand-in, whether or not it is installed yet.
func (s *Scratch) Lemond() *Lemond {
	return &Lemond{S: s, Cache: filepath.Join(s.Paths.Lemonade, "cache")}
}

// InstallLemonade puts the stand-in where `gaia init` puts the real server.
func (s *Scratch) InstallLemonade(version string) *Lemond {
	s.T.Helper()
	dist := filepath.Join(s.Paths.Lemonade, "dist", version)
	s.Install(Standin(s.T, "lemond"), filepath.Join(dist, ExeName("lemond")))
	testkit.Check(s.T, os.Link(filepath.Join(dist, ExeName("lemond")), filepath.Join(dist, ExeName("lemonade"))))
	return s.Lemond()
}

// ExternalLemonade runs a stand-in that is not the home's, and that asks for key unless that is empty.
// Nothing points at it yet: its address is endpoint().BaseURL.
func (s *Scratch) ExternalLemonade(key string) *Lemond {
	s.T.Helper()
	cache, err := os.MkdirTemp(s.Dir, "external")
	testkit.Check(s.T, err)
	endpoint, _ := s.RunLemond(Standin(s.T, "lemond"), key, cache)
	return &Lemond{S: s, Cache: cache, external: endpoint}
}

// RunLemond starts a stand-in as a person would, and waits until it serves.
func (s *Scratch) RunLemond(program, key string, folders ...string) (modelserver.Endpoint, *Running) {
	s.T.Helper()
	for {
		port, err := loopback.FreePort()
		testkit.Check(s.T, err)
		cmd := s.CommandOf(program, append(folders, "--port", strconv.Itoa(port))...)
		cmd.Env = append(cmd.Env, "XDG_RUNTIME_DIR="+s.Dir, "LEMONADE_API_KEY="+key)
		server := s.Begin(cmd)
		// llama-server may be slow to obey the SIGTERM that its parent's death sends.
		s.T.Cleanup(func() { s.killTree(server.Process) })
		testkit.Eventually(s.T, "the stand-in has tried its port", func() bool {
			return server.Stdout.String()+server.Stderr.String() != ""
		})
		if failure := server.Stderr.String(); !strings.Contains(failure, "already in use") {
			testkit.Equal(s.T, "the stand-in's errors", failure, "")
			return modelserver.Endpoint{BaseURL: loopback.URL(port) + "/api/v1", Key: key}, server
		}
	}
}

// Set replaces the behaviour, for a running server as well as for later ones.
func (l *Lemond) Set(behaviour script.Behaviour) *Lemond {
	l.S.T.Helper()
	testkit.Check(l.S.T, os.MkdirAll(l.Cache, 0o700))
	testkit.Check(l.S.T, safefile.WriteJSON(filepath.Join(l.Cache, script.BehaviourFile), behaviour))
	return l
}

// Hold makes these steps wait, lets all others go, and keeps the rest of the behaviour.
func (l *Lemond) Hold(steps ...script.Step) *Lemond {
	l.S.T.Helper()
	var behaviour script.Behaviour
	_ = textfile.ReadJSON(filepath.Join(l.Cache, script.BehaviourFile), &behaviour) // there may be none yet
	behaviour.Hold = steps
	return l.Set(behaviour)
}

// LetGo ends every hold.
func (l *Lemond) LetGo() { l.Hold() }

// Seen returns the entries for a request, as in "POST /unload", or for one of script's words.
func (l *Lemond) Seen(what string) (entries []script.Entry) {
	log, _ := os.ReadFile(filepath.Join(l.Cache, script.RecordFile))
	for line := range strings.Lines(string(log)) {
		var entry script.Entry
		if json.Unmarshal([]byte(line), &entry) == nil && entry.What == what {
			entries = append(entries, entry)
		}
	}
	return entries
}

func (l *Lemond) Count(what string) int { return len(l.Seen(what)) }

// Await waits until what has been seen at least so many times.
func (l *Lemond) Await(what string, times int) {
	l.S.T.Helper()
	testkit.Eventually(l.S.T, "Lemonade has seen "+what, func() bool { return l.Count(what) >= times })
}

// State is the home's state.json.
func (l *Lemond) State() (state lemonade.State) {
	l.S.T.Helper()
	testkit.Check(l.S.T, textfile.ReadJSON(lemonade.StatePath(l.S.Paths), &state))
	return state
}

func (l *Lemond) Endpoint() modelserver.Endpoint {
	l.S.T.Helper()
	if l.external.BaseURL != "" {
		return l.external
	}
	return l.State().Endpoint()
}

// Call talks to the server directly, as GAIA's clients do.
func (l *Lemond) Call(method, path, body string) Reply {
	l.S.T.Helper()
	endpoint := l.Endpoint()
	request := NewRequest(l.S.T, method, endpoint.BaseURL+path, endpoint.Key, body)
	request.Close = true // as the server would after a stream, unannounced
	return Send(l.S.T, request)
}

// Load loads a model and returns the pid of its process.
func (l *Lemond) Load(model string) int {
	l.S.T.Helper()
	l.Call("POST", "/load", `{"model_name":"`+model+`"}`).Want(200)
	return l.Loaded()[model]
}

// Loaded maps each loaded model to the pid of its process.
func (l *Lemond) Loaded() map[string]int {
	l.S.T.Helper()
	pids := map[string]int{}
	for _, model := range Parse[[]struct {
		Name string `json:"model_name"`
		PID  int    `json:"pid"`
	}](l.S.T, l.Call("GET", "/health", "").Want(200).Field("all_models_loaded")) {
		pids[model.Name] = model.PID
	}
	return pids
}

// InstallLemonadeWithLlamaServer gives the home the version that it wants: the lemond that GAIAD_TEST_LEMOND names, or else the stand-in.
// Either runs the real llama-server, and has no chatModel of its own.
func (s *Scratch) InstallLemonadeWithLlamaServer(freeNames ...string) {
	s.T.Helper()
	llamaServer := NeedTool(s.T, "llama-server", "install llama.cpp, for instance from conda-forge")
	// Tests run side by side, where threads would spin for each other; and an answer must not depend on luck.
	s.Setenv("LLAMA_ARG_THREADS=1", "LLAMA_ARG_TOP_K=1")
	version := Parse[client.LemonadeStatus](s.T, s.Run("lemonade", "status", "--json").Stdout).Embedded.WantedVersion
	lemond := os.Getenv("GAIAD_TEST_LEMOND")
	if lemond == "" {
		s.InstallLemonade(version).Set(script.Behaviour{LlamaServer: llamaServer, Models: []script.Model{}})
		return
	}
	dist := filepath.Join(s.Paths.Lemonade, "dist", version)
	s.Install(lemond, filepath.Join(dist, "lemond"))
	testkit.Check(s.T, os.CopyFS(filepath.Join(dist, "resources"), os.DirFS(filepath.Join(filepath.Dir(lemond), "resources"))))
	catalog := filepath.Join(dist, "resources", "server_models.json")
	models := Parse[map[string]json.RawMessage](s.T, testkit.ReadFile(s.T, catalog))
	for _, name := range freeNames {
		delete(models, name)
	}
	testkit.Check(s.T, safefile.WriteJSON(catalog, models))
}
