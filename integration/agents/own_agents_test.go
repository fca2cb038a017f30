package agents

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gaiad/client"
	"gaiad/integration/internal/harness"
	"gaiad/internal/safefile"
	"gaiad/internal/testkit"
)

func ownFile(s *harness.Scratch, id string) string {
	return s.Paths.InHost(filepath.Join("agents.d", id+".toml"))
}

func TestOwnAgentIsSupervisedRelayedAndBrokered(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.Start() // first, so that it has neither the agent's file nor its PATH and variable
	tools, work := filepath.Join(s.Dir, "my tools"), filepath.Join(s.Dir, "work")
	s.Install(harness.Standin(t, "agent"), filepath.Join(tools, harness.ExeName("notes")))
	testkit.Check(t, os.Mkdir(work, 0o700))
	s.Setenv("PATH="+tools, "COPIED=hunter2")
	s.Must("agents", "add", "my-notes", "--dir", "work", "--env", `GREETING=a=b, "c"`, "--env", "COPIED",
		"--env", "GAIA_MODEL_BROKER_URL=elsewhere", "--", "notes", "--dir", "two words; $HOME")
	private, err := safefile.IsPrivate(ownFile(s, "my-notes"))
	testkit.Check(t, err)
	testkit.Equal(t, "the file is private", private, true)

	a := s.Agent("my-notes")
	testkit.Equal(t, "installed", a.Entry().Installed, true)
	testkit.Equal(t, "the answer", s.Must("ask", "--agent", "my-notes", "hello"), "you said: hello\n")
	running, self := a.Ensure(), a.Self()
	testkit.Contains(t, strings.Join(self.Args, "|"), filepath.Join(tools, harness.ExeName("notes"))+"|--dir|two words; $HOME|--host|127.0.0.1|--port|")
	testkit.Equal(t, "its folder", self.Dir, work)
	testkit.Equal(t, "its variables", self.Env["GREETING"]+" "+self.Env["COPIED"], `a=b, "c" hunter2`)
	testkit.Equal(t, "its token", testkit.ReadFile(t, self.Env["GAIA_MY_NOTES_SIDECAR_TOKEN_FILE"]), running.Token)
	harness.Send(t, harness.NewRequest(t, http.MethodPost, self.Env["GAIA_MODEL_BROKER_URL"]+"/host/v1/models/lease", running.Token, `{"model": "m"}`)).
		Want(200).WantFields("holder", `"my-notes"`)

	s.Kill(*running.PID)
	testkit.Eventually(t, "it is back", func() bool { entry := a.Entry(); return entry.Restarts == 1 && entry.PID != nil })
	process := s.Process(*a.Entry().PID)
	testkit.Equal(t, "a value is shown", strings.Contains(s.Must("agents", "--json")+s.Log(), "hunter2"), false)

	s.Must("agents", "remove", "my-notes")
	testkit.Equal(t, "it is alive", process.Alive(), false)
	testkit.Equal(t, "it is listed", strings.Contains(s.Must("agents"), "my-notes"), false)
	a.TryEnsure(`{"command": ["notes"]}`).Want(404)
}

func TestOwnAgentAutostart(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	early, idle := s.AddOwn("early", "--autostart"), s.AddOwn("idle")
	testkit.Equal(t, "processes after adding", len(s.Processes()), 0)
	testkit.WriteFile(t, ownFile(s, "bad"), "command = [")
	s.Start()
	early.Await(client.AgentRunning)
	testkit.Equal(t, "the other", idle.Entry().Condition, client.AgentStopped)
	testkit.Equal(t, "one added later", s.AddOwn("late", "--autostart").Entry().Condition, client.AgentRunning)
	s.AwaitLog(ownFile(s, "bad"))
}

func TestOwnAgentOutlivesItsFile(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.Start()
	spoilt, deleted := s.AddOwn("spoilt", "--autostart"), s.AddOwn("deleted", "--autostart")
	testkit.WriteFile(t, ownFile(s, "spoilt"), "[env]\nKEY = 12hunter2\n")
	testkit.Check(t, os.Remove(ownFile(s, "deleted")))
	testkit.WriteFile(t, ownFile(s, "assistant"), testkit.ReadFile(t, ownFile(s, "spoilt")))

	listed := s.Run("agents")
	testkit.Contains(t, listed.Stderr, ownFile(s, "spoilt")+", line 2", ownFile(s, "assistant")+" is ignored")
	testkit.Equal(t, "a value is shown", strings.Contains(listed.Stderr, "hunter2"), false)
	for _, a := range []*harness.Agent{spoilt, deleted} {
		process := s.Process(*a.Entry().PID)
		testkit.Equal(t, "the ensured pid", *a.Ensure().PID, process.PID)
		a.Call(http.MethodGet, "/ping", "").Want(200)
		s.Must("stop-agent", a.ID)
		testkit.Equal(t, a.ID+" is alive", process.Alive(), false)
	}
	spoilt.TryEnsure("").Want(502, "line 2", "gaiad agents remove spoilt")
	deleted.TryEnsure("").Want(404)

	s.Must("agents", "remove", "spoilt")
	s.AddOwn("spoilt", "--env", "EDITION=first").Ensure()
	testkit.WriteFile(t, ownFile(s, "spoilt"), strings.Replace(testkit.ReadFile(t, ownFile(s, "spoilt")), "first", "second", 1))
	s.Must("stop-agent", "spoilt")
	spoilt.Ensure()
	testkit.Equal(t, "the edited variable", spoilt.Self().Env["EDITION"], "second")
}

func TestOwnAgentRefusals(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	program := harness.Standin(t, "agent")
	s.AddOwn("taken", "--service", "kept")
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
		s.Fails(bad.code, append([]string{"agents"}, bad.args...), bad.says)
	}
	files, err := os.ReadDir(filepath.Dir(ownFile(s, "taken")))
	testkit.Check(t, err)
	testkit.Equal(t, "files", len(files), 1)
	testkit.Contains(t, testkit.ReadFile(t, ownFile(s, "taken")), "kept")
	s.Must("agents", "remove", "taken") // with no daemon
	testkit.Equal(t, "processes", len(s.Processes()), 0)
}
