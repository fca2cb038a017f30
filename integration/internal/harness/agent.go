package harness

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

// Agent is a test's hold on an agent, usually the stand-in.
type Agent struct {
	s          *Scratch
	ID         string
	Executable string
}

func (s *Scratch) Agent(id string) *Agent {
	return &Agent{s: s, ID: id, Executable: filepath.Join(s.Paths.Agents(), id, ExeName(id+"-agent"))}
}

// InstallAgent puts the stand-in where the hub would. An id other than gaia and email gets an extra spec,
// so it must be installed before the daemon starts.
func (s *Scratch) InstallAgent(id string) *Agent {
	s.T.Helper()
	a := s.Agent(id)
	s.Install(Standin(s.T, "agent"), a.Executable)
	a.WriteSentinel("1.0.0")
	if id != "gaia" && id != "email" {
		s.AddSpec(id, "")
	}
	return a
}

// AddSpec adds an entry to GAIA_DAEMON_EXTRA_SPECS. more is further fields, each after a comma.
func (s *Scratch) AddSpec(id, more string) {
	path := filepath.Join(s.Dir, "specs.json")
	specs := map[string]json.RawMessage{}
	if testkit.Exists(path) {
		specs = Parse[map[string]json.RawMessage](s.T, testkit.ReadFile(s.T, path))
	}
	specs[id] = fmt.Appendf(nil, `{"service_id": "gaia-agent-%[1]s", "display_name": "%[1]s", "expected_api_major": "2",
		"cache_dir_name": "%[1]s", "token_env_var": "GAIA_%[2]s_SIDECAR_TOKEN", "mode_env_var": "GAIA_%[2]s_AGENT_MODE",
		"token_file_env_var": "GAIA_%[2]s_SIDECAR_TOKEN_FILE", "secret_file_min_version": "0.1.0"%[3]s}`, id, strings.ToUpper(id), more)
	testkit.Check(s.T, safefile.WriteJSON(path, specs))
	s.Setenv("GAIA_DAEMON_EXTRA_SPECS=" + path)
}

func (a *Agent) WriteSentinel(version string) {
	digest := sha256.Sum256([]byte(testkit.ReadFile(a.s.T, a.Executable)))
	testkit.WriteFile(a.s.T, filepath.Join(filepath.Dir(a.Executable), ".installed"), fmt.Sprintf(
		`{"id": %q, "version": %q, "artifact_sha256": "%X", "artifact_kind": "binary", "executable": %q}`,
		a.ID, version, digest, filepath.Base(a.Executable)))
}

// Set decides how the stand-in behaves from its next start.
func (a *Agent) Set(behaviour agentscript.Behaviour) *Agent {
	testkit.Check(a.s.T, safefile.WriteJSON(a.Executable+".json", behaviour))
	return a
}

// AgentBinary is the stand-in with a behaviour of its own built in, as a hub would publish it.
func AgentBinary(t testing.TB, behaviour agentscript.Behaviour) []byte {
	program, err := os.ReadFile(Standin(t, "agent"))
	testkit.Check(t, err)
	text, _ := json.Marshal(behaviour)
	return slices.Concat(program, []byte(agentscript.Marker), text)
}

func (a *Agent) TryEnsure(body string) Reply {
	a.s.T.Helper()
	return a.s.Call(http.MethodPost, "/daemon/v1/agents/"+a.ID+"/ensure", body)
}

func (a *Agent) Ensure() client.RunningAgent {
	a.s.T.Helper()
	return Parse[client.RunningAgent](a.s.T, a.TryEnsure("").Want(200).Body)
}

// Entry is the agent's row in the daemon's list.
func (a *Agent) Entry() client.Agent {
	a.s.T.Helper()
	list := Parse[client.Agents](a.s.T, a.s.Call(http.MethodGet, "/daemon/v1/agents", "").Want(200).Body)
	i := slices.IndexFunc(list.Agents, func(entry client.Agent) bool { return entry.ID == a.ID })
	if i < 0 {
		a.s.T.Fatalf("%s is not listed", a.ID)
	}
	return list.Agents[i]
}

// Await waits until the agent is in a condition, and returns its row.
func (a *Agent) Await(condition client.Condition) (entry client.Agent) {
	a.s.T.Helper()
	testkit.Eventually(a.s.T, a.ID+" is "+string(condition), func() bool {
		entry = a.Entry()
		return entry.Condition == condition
	})
	return entry
}

// Call goes through the relay to a path below the agent's prefix.
func (a *Agent) Call(method, path, body string) Reply {
	a.s.T.Helper()
	return a.s.Call(method, "/v1/"+a.ID+path, body)
}

// Self is the stand-in's own account of how it was started and what it was asked.
func (a *Agent) Self() agentscript.Self {
	a.s.T.Helper()
	return Parse[agentscript.Self](a.s.T, a.Call(http.MethodGet, "/self", "").Want(200).Body)
}

// Saw reports whether the stand-in has served a path that ends in suffix.
func (a *Agent) Saw(suffix string) bool {
	return slices.ContainsFunc(a.Self().Seen, func(r agentscript.Request) bool { return strings.HasSuffix(r.Path, suffix) })
}

// Spawn has the stand-in start a child with the given tricks.
func (a *Agent) Spawn(how string) proc.Process {
	a.s.T.Helper()
	pid, err := strconv.Atoi(a.Call(http.MethodPost, "/spawn?how="+how, "").Want(200).Body)
	testkit.Check(a.s.T, err)
	child := a.s.Process(pid)
	a.s.T.Cleanup(func() { _ = proc.Stop(0, child) })
	return child
}

func QueryBody(question, runID string) string {
	body, _ := json.Marshal(client.Query{Query: question, RunID: runID, Context: []client.Message{}})
	return string(body)
}

// EventStream is a relayed query that is still being read.
type EventStream struct {
	t     testing.TB
	RunID string
	Body  io.Closer
	lines *bufio.Reader
	Read  strings.Builder
}

// Query starts a run, and returns once its headers are in.
func (a *Agent) Query(question string) *EventStream {
	a.s.T.Helper()
	runID := uuid.NewString()
	response := Open(a.s.T, a.s.Request(http.MethodPost, "/v1/"+a.ID+"/query", QueryBody(question, runID)))
	testkit.Equal(a.s.T, "the query's status", response.StatusCode, 200)
	return &EventStream{t: a.s.T, RunID: runID, Body: response.Body, lines: bufio.NewReader(response.Body)}
}

// Until reads up to the first line that has part, and returns that line.
func (e *EventStream) Until(part string) string {
	e.t.Helper()
	for {
		line, err := e.lines.ReadString('\n')
		e.Read.WriteString(line)
		if strings.Contains(line, part) {
			return line
		}
		if err != nil {
			e.t.Fatalf("the stream ended (%v) without %q:\n%s", err, part, &e.Read)
		}
	}
}

// Last reads to a clean end, requires exactly one terminal event, and returns it.
func (e *EventStream) Last() client.RunEvent {
	e.t.Helper()
	_, err := io.Copy(&e.Read, e.lines)
	testkit.Check(e.t, err)
	terminal := TerminalEvents(e.Read.String())
	if len(terminal) != 1 {
		e.t.Fatalf("%d terminal events in:\n%s", len(terminal), &e.Read)
	}
	return terminal[0]
}

func TerminalEvents(stream string) (terminal []client.RunEvent) {
	for line := range strings.Lines(stream) {
		var event client.RunEvent
		if json.Unmarshal([]byte(strings.TrimPrefix(line, "data:")), &event) == nil && (event.Type == "final" || event.Type == "error") {
			terminal = append(terminal, event)
		}
	}
	return terminal
}

const (
	StandinAnswer = "Hello from model A.\n"
	ChatRequest   = "POST /chat/completions"
)

func (l *Lemond) LastChat() string {
	chats := l.Seen(ChatRequest)
	return chats[len(chats)-1].Body
}

// atTerminal runs a command on a pseudo-terminal, and types each answer once its prompt has appeared.
const atTerminal = `
import os, pty, sys
prompt, answer, *command = sys.argv[1:]
pid, terminal = pty.fork()
if pid == 0: os.execv(command[0], command)
shown = b""
try:
    while chunk := os.read(terminal, 4096):
        shown += chunk
        if answer and prompt.encode() in shown: os.write(terminal, answer.encode() + b"\n"); answer = ""
except OSError: pass
sys.stdout.buffer.write(shown)
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
`

func (s *Scratch) RunAtTerminal(prompt, answer string, args ...string) Result {
	s.T.Helper()
	OnlyOn(s.T, "there is no pty module", "linux", "darwin")
	return s.Begin(s.CommandOf(RealPython(s.T), append([]string{"-c", atTerminal, prompt, answer, s.Program}, args...)...)).Wait()
}

const ModelAnswer = "Hello from model A.\n"

func KeeperOf(t testing.TB, leader proc.Process) proc.Process {
	OnlyOn(t, "a job object needs no keeper", "linux", "darwin")
	entry, err := proc.Find(leader.PID)
	testkit.Check(t, err)
	keeper, err := proc.Find(entry.Parent)
	testkit.Check(t, err)
	return keeper.Process
}

// AddOwn defines the stand-in as one of the user's own agents.
func (s *Scratch) AddOwn(id string, flags ...string) *Agent {
	s.T.Helper()
	s.Must(append(append([]string{"agents", "add", id}, flags...), "--", Standin(s.T, "agent"))...)
	return s.Agent(id)
}
