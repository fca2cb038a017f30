package integration

import (
	"bufio"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/uuid"

	"gaiad/client"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/internal/proc"
	"gaiad/internal/safefile"
	"gaiad/internal/testkit"
)

// agent is a test's hold on an agent, usually the stand-in.
type agent struct {
	s          *scratch
	id         string
	executable string
}

func (s *scratch) agent(id string) *agent {
	return &agent{s: s, id: id, executable: filepath.Join(s.paths.Agents(), id, exeName(id+"-agent"))}
}

// installAgent puts the stand-in where the hub would. An id other than gaia and email gets an extra spec,
// so it must be installed before the daemon starts.
func (s *scratch) installAgent(id string) *agent {
	s.t.Helper()
	a := s.agent(id)
	s.install(standin(s.t, "agent"), a.executable)
	a.writeSentinel("1.0.0")
	if id != "gaia" && id != "email" {
		s.addSpec(id, "")
	}
	return a
}

// addSpec adds an entry to GAIA_DAEMON_EXTRA_SPECS. more is further fields, each after a comma.
func (s *scratch) addSpec(id, more string) {
	path := filepath.Join(s.dir, "specs.json")
	specs := map[string]json.RawMessage{}
	if testkit.Exists(path) {
		specs = parse[map[string]json.RawMessage](s.t, testkit.ReadFile(s.t, path))
	}
	specs[id] = fmt.Appendf(nil, `{"service_id": "gaia-agent-%[1]s", "display_name": "%[1]s", "expected_api_major": "2",
		"cache_dir_name": "%[1]s", "token_env_var": "GAIA_%[2]s_SIDECAR_TOKEN", "mode_env_var": "GAIA_%[2]s_AGENT_MODE",
		"token_file_env_var": "GAIA_%[2]s_SIDECAR_TOKEN_FILE", "secret_file_min_version": "0.1.0"%[3]s}`, id, strings.ToUpper(id), more)
	testkit.Check(s.t, safefile.WriteJSON(path, specs))
	s.setenv("GAIA_DAEMON_EXTRA_SPECS=" + path)
}

func (a *agent) writeSentinel(version string) {
	digest := sha256.Sum256([]byte(testkit.ReadFile(a.s.t, a.executable)))
	testkit.WriteFile(a.s.t, filepath.Join(filepath.Dir(a.executable), ".installed"), fmt.Sprintf(
		`{"id": %q, "version": %q, "artifact_sha256": "%X", "artifact_kind": "binary", "executable": %q}`,
		a.id, version, digest, filepath.Base(a.executable)))
}

// set decides how the stand-in behaves from its next start.
func (a *agent) set(behaviour agentscript.Behaviour) *agent {
	testkit.Check(a.s.t, safefile.WriteJSON(a.executable+".json", behaviour))
	return a
}

// agentBinary is the stand-in with a behaviour of its own built in, as a hub would publish it.
func agentBinary(t testing.TB, behaviour agentscript.Behaviour) []byte {
	program, err := os.ReadFile(standin(t, "agent"))
	testkit.Check(t, err)
	text, _ := json.Marshal(behaviour)
	return slices.Concat(program, []byte(agentscript.Marker), text)
}

func (a *agent) tryEnsure(body string) reply {
	a.s.t.Helper()
	return a.s.call(http.MethodPost, "/daemon/v1/agents/"+a.id+"/ensure", body)
}

func (a *agent) ensure() client.RunningAgent {
	a.s.t.Helper()
	return parse[client.RunningAgent](a.s.t, a.tryEnsure("").want(200).body)
}

// entry is the agent's row in the daemon's list.
func (a *agent) entry() client.Agent {
	a.s.t.Helper()
	list := parse[client.Agents](a.s.t, a.s.call(http.MethodGet, "/daemon/v1/agents", "").want(200).body)
	i := slices.IndexFunc(list.Agents, func(entry client.Agent) bool { return entry.ID == a.id })
	if i < 0 {
		a.s.t.Fatalf("%s is not listed", a.id)
	}
	return list.Agents[i]
}

// await waits until the agent is in a condition, and returns its row.
func (a *agent) await(condition client.Condition) (entry client.Agent) {
	a.s.t.Helper()
	testkit.Eventually(a.s.t, a.id+" is "+string(condition), func() bool {
		entry = a.entry()
		return entry.Condition == condition
	})
	return entry
}

// call goes through the relay to a path below the agent's prefix.
func (a *agent) call(method, path, body string) reply {
	a.s.t.Helper()
	return a.s.call(method, "/v1/"+a.id+path, body)
}

// self is the stand-in's own account of how it was started and what it was asked.
func (a *agent) self() agentscript.Self {
	a.s.t.Helper()
	return parse[agentscript.Self](a.s.t, a.call(http.MethodGet, "/self", "").want(200).body)
}

// saw reports whether the stand-in has served a path that ends in suffix.
func (a *agent) saw(suffix string) bool {
	return slices.ContainsFunc(a.self().Seen, func(r agentscript.Request) bool { return strings.HasSuffix(r.Path, suffix) })
}

// spawn has the stand-in start a child with the given tricks.
func (a *agent) spawn(how string) proc.Process {
	a.s.t.Helper()
	pid, err := strconv.Atoi(a.call(http.MethodPost, "/spawn?how="+how, "").want(200).body)
	testkit.Check(a.s.t, err)
	child := a.s.process(pid)
	a.s.t.Cleanup(func() { _ = proc.Stop(0, child) })
	return child
}

func queryBody(question, runID string) string {
	body, _ := json.Marshal(client.Query{Query: question, RunID: runID, Context: []client.Message{}})
	return string(body)
}

// eventStream is a relayed query that is still being read.
type eventStream struct {
	t     testing.TB
	runID string
	body  io.Closer
	lines *bufio.Reader
	read  strings.Builder
}

// query starts a run, and returns once its headers are in.
func (a *agent) query(question string) *eventStream {
	a.s.t.Helper()
	runID := uuid.NewString()
	response := open(a.s.t, a.s.request(http.MethodPost, "/v1/"+a.id+"/query", queryBody(question, runID)))
	testkit.Equal(a.s.t, "the query's status", response.StatusCode, 200)
	return &eventStream{t: a.s.t, runID: runID, body: response.Body, lines: bufio.NewReader(response.Body)}
}

// until reads up to the first line that has part, and returns that line.
func (e *eventStream) until(part string) string {
	e.t.Helper()
	for {
		line, err := e.lines.ReadString('\n')
		if e.read.WriteString(line); strings.Contains(line, part) {
			return line
		}
		if err != nil {
			e.t.Fatalf("the stream ended (%v) without %q:\n%s", err, part, &e.read)
		}
	}
}

// last reads to a clean end, requires exactly one terminal event, and returns it.
func (e *eventStream) last() client.RunEvent {
	e.t.Helper()
	_, err := io.Copy(&e.read, e.lines)
	testkit.Check(e.t, err)
	terminal := terminalEvents(e.read.String())
	if len(terminal) != 1 {
		e.t.Fatalf("%d terminal events in:\n%s", len(terminal), &e.read)
	}
	return terminal[0]
}

func terminalEvents(stream string) (terminal []client.RunEvent) {
	for line := range strings.Lines(stream) {
		var event client.RunEvent
		if json.Unmarshal([]byte(strings.TrimPrefix(line, "data:")), &event) == nil && (event.Type == "final" || event.Type == "error") {
			terminal = append(terminal, event)
		}
	}
	return terminal
}
