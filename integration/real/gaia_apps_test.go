//go:build real

package real

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gaiad/client"
	"gaiad/integration/internal/harness"
	"gaiad/internal/loopback"
	"gaiad/internal/proc"
	"gaiad/internal/testkit"
)

// initWithGAIA is initTrained for a user who has the released GAIA on their PATH.
func initWithGAIA(s *harness.Scratch) {
	s.T.Helper()
	s.Setenv("PATH="+filepath.Dir(pythonProgram("gaia"))+":"+s.Getenv("PATH"), "PYTHON_KEYRING_BACKEND=keyring.backends.null.Keyring")
	// Else `gaia llm` loads the model at the size it was trained for, and the Agent UI refuses to share one below 65,536.
	s.Setenv("GAIA_CTX_SIZE=8192")
	initTrained(s)
}

func beginGAIA(s *harness.Scratch, args ...string) *harness.Running {
	s.T.Helper()
	return s.Begin(s.CommandOf(pythonProgram("gaia"), args...))
}

// gaia runs GAIA's command, requires exit 0 and returns stdout.
func gaia(s *harness.Scratch, args ...string) string {
	s.T.Helper()
	got := beginGAIA(s, args...).Wait()
	if got.Code != 0 {
		s.T.Fatalf("gaia %s: exit %d\n%s%s", strings.Join(args, " "), got.Code, got.Stdout, got.Stderr)
	}
	return got.Stdout
}

var gaiaLLM = []string{"llm", "--max-tokens", "10", question}

// agentUI is the running backend of GAIA's Agent UI.
type agentUI struct {
	*harness.Running
	s   *harness.Scratch
	url string
}

// openAgentUI returns once the backend answers and holds its lease.
func openAgentUI(s *harness.Scratch) agentUI {
	s.T.Helper()
	testkit.WriteFile(s.T, filepath.Join(s.Paths.Root, "agents", "plain", "agent.py"), testkit.ReadFile(s.T, "testdata/agent/agent.py"))
	port, err := loopback.FreePort()
	testkit.Check(s.T, err)
	server := s.CommandOf(pythonProgram("python"), "-m", "gaia.ui.server", "--host", loopback.Host, "--port", fmt.Sprint(port))
	ui := agentUI{s.Begin(server), s, loopback.URL(port)}
	s.T.Cleanup(func() {
		if s.T.Failed() {
			output := ui.Stdout.String()
			s.T.Logf("the end of the Agent UI's output:\n%s", output[max(0, len(output)-3000):])
		}
	})
	testkit.Eventually(s.T, "the Agent UI answers and has a lease", func() bool {
		return loopback.Expect200(s.T.Context(), time.Second, "GET", ui.url+"/api/health", "") == nil && holdsLease(s, ui.Process)
	})
	return ui
}

func (ui agentUI) post(path, body string) harness.Reply {
	ui.s.T.Helper()
	request := harness.NewRequest(ui.s.T, "POST", ui.url+path, "", body)
	request.Header.Set("X-Gaia-UI", "1")
	return harness.Send(ui.s.T, request).Want(200)
}

// ask streams a turn in a new chat, as the page does, and returns its last event.
func (ui agentUI) ask() string {
	ui.s.T.Helper()
	session := ui.post("/api/sessions", `{"title":"Capitals","agent_type":"plain","device":"cpu"}`).Field("id")
	events := strings.Split(ui.post("/api/chat/send", `{"session_id":`+session+`,"message":"`+question+`"}`).Body, "data: ")
	return events[len(events)-1]
}

// quit ends the backend as Ctrl+C does.
func (ui agentUI) quit() {
	ui.s.T.Helper()
	process, err := os.FindProcess(ui.Process.PID)
	testkit.Check(ui.s.T, err)
	testkit.Check(ui.s.T, process.Signal(os.Interrupt))
	ui.Wait()
}

func holdsLease(s *harness.Scratch, app proc.Process) bool {
	leases := harness.Parse[[]client.Registrant](s.T, s.Call("GET", harness.ClientsRoute, "").Want(200).Field("clients"))
	return slices.ContainsFunc(leases, func(lease client.Registrant) bool { return slices.Contains(lease.PIDs, app.PID) })
}

// modelsInMemory counts the home's llama-server processes, whatever gaiad or Lemonade says of them.
func modelsInMemory(s *harness.Scratch) (count int) {
	for process := range s.Processes() {
		if name, _ := process.Name(); name == "llama-server" {
			count++
		}
	}
	return count
}
