package integration

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gaiad/client"
	"gaiad/internal/safefile"
	"gaiad/internal/testkit"
)

func (s *scratch) ownFile(id string) string {
	return s.paths.InHost(filepath.Join("agents.d", id+".toml"))
}

// addOwn defines the stand-in as one of the user's own agents.
func (s *scratch) addOwn(id string, flags ...string) *agent {
	s.t.Helper()
	s.must(append(append([]string{"agents", "add", id}, flags...), "--", standin(s.t, "agent"))...)
	return s.agent(id)
}

func TestOwnAgentIsSupervisedRelayedAndBrokered(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.start() // first, so that it has neither the agent's file nor its PATH and variable
	tools, work := filepath.Join(s.dir, "my tools"), filepath.Join(s.dir, "work")
	s.install(standin(t, "agent"), filepath.Join(tools, exeName("notes")))
	testkit.Check(t, os.Mkdir(work, 0o700))
	s.setenv("PATH="+tools, "COPIED=hunter2")
	s.must("agents", "add", "my-notes", "--dir", "work", "--env", `GREETING=a=b, "c"`, "--env", "COPIED",
		"--env", "GAIA_MODEL_BROKER_URL=elsewhere", "--", "notes", "--dir", "two words; $HOME")
	private, err := safefile.IsPrivate(s.ownFile("my-notes"))
	testkit.Check(t, err)
	testkit.Equal(t, "the file is private", private, true)

	a := s.agent("my-notes")
	testkit.Equal(t, "installed", a.entry().Installed, true)
	testkit.Equal(t, "the answer", s.must("ask", "--agent", "my-notes", "hello"), "you said: hello\n")
	running, self := a.ensure(), a.self()
	testkit.Contains(t, strings.Join(self.Args, "|"), filepath.Join(tools, exeName("notes"))+"|--dir|two words; $HOME|--host|127.0.0.1|--port|")
	testkit.Equal(t, "its folder", self.Dir, work)
	testkit.Equal(t, "its variables", self.Env["GREETING"]+" "+self.Env["COPIED"], `a=b, "c" hunter2`)
	testkit.Equal(t, "its token", testkit.ReadFile(t, self.Env["GAIA_MY_NOTES_SIDECAR_TOKEN_FILE"]), running.Token)
	send(t, newRequest(t, http.MethodPost, self.Env["GAIA_MODEL_BROKER_URL"]+"/host/v1/models/lease", running.Token, `{"model": "m"}`)).
		want(200).wantFields("holder", `"my-notes"`)

	s.kill(*running.PID)
	testkit.Eventually(t, "it is back", func() bool { entry := a.entry(); return entry.Restarts == 1 && entry.PID != nil })
	process := s.process(*a.entry().PID)
	testkit.Equal(t, "a value is shown", strings.Contains(s.must("agents", "--json")+s.log(), "hunter2"), false)

	s.must("agents", "remove", "my-notes")
	testkit.Equal(t, "it is alive", process.Alive(), false)
	testkit.Equal(t, "it is listed", strings.Contains(s.must("agents"), "my-notes"), false)
	a.tryEnsure(`{"command": ["notes"]}`).want(404)
}

func TestOwnAgentAutostart(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	early, idle := s.addOwn("early", "--autostart"), s.addOwn("idle")
	testkit.Equal(t, "processes after adding", len(s.processes()), 0)
	testkit.WriteFile(t, s.ownFile("bad"), "command = [")
	s.start()
	early.await(client.AgentRunning)
	testkit.Equal(t, "the other", idle.entry().Condition, client.AgentStopped)
	testkit.Equal(t, "one added later", s.addOwn("late", "--autostart").entry().Condition, client.AgentRunning)
	testkit.Contains(t, s.log(), s.ownFile("bad"))
}

func TestOwnAgentOutlivesItsFile(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.start()
	spoilt, deleted := s.addOwn("spoilt", "--autostart"), s.addOwn("deleted", "--autostart")
	testkit.WriteFile(t, s.ownFile("spoilt"), "[env]\nKEY = 12hunter2\n")
	testkit.Check(t, os.Remove(s.ownFile("deleted")))
	testkit.WriteFile(t, s.ownFile("assistant"), testkit.ReadFile(t, s.ownFile("spoilt")))

	listed := s.run("agents")
	testkit.Contains(t, listed.stderr, s.ownFile("spoilt")+", line 2", s.ownFile("assistant")+" is ignored")
	testkit.Equal(t, "a value is shown", strings.Contains(listed.stderr, "hunter2"), false)
	for _, a := range []*agent{spoilt, deleted} {
		process := s.process(*a.entry().PID)
		testkit.Equal(t, "the ensured pid", *a.ensure().PID, process.PID)
		a.call(http.MethodGet, "/ping", "").want(200)
		s.must("stop-agent", a.id)
		testkit.Equal(t, a.id+" is alive", process.Alive(), false)
	}
	spoilt.tryEnsure("").want(502, "line 2", "gaiad agents remove spoilt")
	deleted.tryEnsure("").want(404)

	s.must("agents", "remove", "spoilt")
	s.addOwn("spoilt", "--env", "EDITION=first").ensure()
	testkit.WriteFile(t, s.ownFile("spoilt"), strings.Replace(testkit.ReadFile(t, s.ownFile("spoilt")), "first", "second", 1))
	s.must("stop-agent", "spoilt")
	spoilt.ensure()
	testkit.Equal(t, "the edited variable", spoilt.self().Env["EDITION"], "second")
}

func TestOwnAgentRefusals(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	program := standin(t, "agent")
	s.addOwn("taken", "--service", "kept")
	for _, bad := range []struct {
		code int
		args []string
		says string
	}{
		{2, []string{"add", "x", program}, "then --"},
		{2, []string{"add", "x", "--"}, "then the command"},
		{2, []string{"add", "../x", "--", program}, "lower-case"},
		{2, []string{"add", "connections", "--", program}, "reserved"},
		{2, []string{"add", "x", "--env", "UNSET", "--", program}, "K=V"},
		{1, []string{"add", "x", "--env", "A B=c", "--", program}, "variable's name"},
		{1, []string{"add", "gaia", "--", program}, "another id"},
		{1, []string{"add", "taken", "--", program}, "exists already"},
		{1, []string{"add", "x", "--", "no-such-program"}, "no-such-program"},
		{1, []string{"add", "x", "--dir", "nowhere", "--", program}, "not a folder"},
		{1, []string{"remove", "assistant"}, "not one of your own"},
		{1, []string{"remove", "../agents.d/taken"}, "not one of your own"},
	} {
		s.fails(bad.code, append([]string{"agents"}, bad.args...), bad.says)
	}
	files, err := os.ReadDir(filepath.Dir(s.ownFile("taken")))
	testkit.Check(t, err)
	testkit.Equal(t, "files", len(files), 1)
	testkit.Contains(t, testkit.ReadFile(t, s.ownFile("taken")), "kept")
	s.must("agents", "remove", "taken") // with no daemon
	testkit.Equal(t, "processes", len(s.processes()), 0)
}
