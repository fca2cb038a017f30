//go:build real

package real

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"gaiad/integration/gguf"
	"gaiad/integration/internal/harness"
	"gaiad/internal/remedy"
	"gaiad/internal/testkit"
)

// The desktop's address is a private one. It also has one that is reserved for documentation, and so counts as public.
const desktopAddress, publicAddress = "10.9.0.2", "203.0.113.2"

// desktop is a home in a second network namespace, at the far end of a link from the test's own.
type desktop struct {
	*harness.Scratch
	pid string // of a process that keeps the namespace
}

func newDesktop(laptop *harness.Scratch) desktop {
	t := laptop.T
	keeper := laptop.Begin(laptop.CommandOf("unshare", "--net", "sh", "-c", "ip link set lo up && echo ready && exec sleep 1200"))
	keeper.AwaitOutput("ready", 1)
	pid := strconv.Itoa(keeper.Process.PID)
	program := testkit.WriteFile(t, filepath.Join(laptop.Dir, "gaiad-there"),
		"#!/bin/sh\nexec nsenter --target "+pid+" --net "+remedy.Quote(harness.GaiadProgram(t))+` "$@"`)
	testkit.Check(t, os.Chmod(program, 0o700))
	d := desktop{harness.NewScratchOf(t, program), pid}
	got := laptop.Begin(laptop.CommandOf("sh", "-ec", `ip link add name near type veth peer name far netns $0
		ip address add 10.9.0.1/24 dev near; ip address add 203.0.113.1/24 dev near; ip link set near up`, pid)).Wait()
	testkit.Equal(t, "the errors of ip", got.Stderr, "")
	d.ip("address", "add", desktopAddress+"/24", "dev", "far")
	d.ip("address", "add", publicAddress+"/24", "dev", "far")
	d.ip("link", "set", "far", "up")
	return d
}

func (d desktop) begin(command ...string) *harness.Running {
	return d.Begin(d.CommandOf("nsenter", append([]string{"--target", d.pid, "--net"}, command...)...))
}

func (d desktop) ip(args ...string) {
	testkit.Equal(d.T, "the errors of ip", d.begin(append([]string{"ip"}, args...)...).Wait().Stderr, "")
}

// serve has a gaiad, a llama-server and an Ollama there each run a model whose answer has no end, and returns the gaiad's key.
func (d desktop) serve() (key string) {
	file := filepath.Join(d.Dir, "far.gguf")
	testkit.Check(d.T, gguf.Model{Reply: []string{"Far", " away"}, Endless: true, Slow: true}.Write(file))
	// Ollama 0.24 can lose a seat for good when the reader of a stream vanishes, so it gets two.
	d.Setenv("OLLAMA_HOST=0.0.0.0:11434", "OLLAMA_NO_CLOUD=1", "OLLAMA_NUM_PARALLEL=2")
	d.InstallLemonadeWithLlamaServer()
	d.begin("llama-server", "-m", file, "--alias", "far", "--host", "0.0.0.0", "--port", "8080", "-c", "8192")
	ollama := d.begin("ollama", "serve")
	d.T.Cleanup(func() { // killed, it would leave its runner
		harness.PressCtrlC(d.T, ollama.Process)
		ollama.Wait()
	})
	d.Must("models", "import", file)
	d.Must("openai", "enable", "--listen", "0.0.0.0", "--port", "13310")
	recipe := testkit.WriteFile(d.T, filepath.Join(d.Dir, "Modelfile"), "FROM "+file+"\nPARAMETER num_thread 1\nPARAMETER top_k 1")
	testkit.Eventually(d.T, "Ollama has the model", func() bool { return d.begin("ollama", "create", "far", "-f", recipe).Wait().Code == 0 })
	return strings.TrimSpace(d.Must("openai", "key", "create", "laptop"))
}

func TestALaptopUsesTheDesktopWhileItCanReachIt(t *testing.T) {
	isolated(t, func(s *harness.Scratch) {
		t := s.T
		s.PrivateKeyring()
		tapModel(s, gguf.Model{Reply: scriptedAnswer})
		app, desk := s.NewOpenAIApp("editor"), newDesktop(s)
		key := desk.serve()
		servers := map[string]string{"gaiad": "13310", "llama": "8080", "ollama": "11434"}
		for name, port := range servers {
			testkit.Eventually(t, name+" is added", func() bool {
				return s.RunWithInput(key, "servers", "add", name, desktopAddress+":"+port, "--key-stdin").Code == 0
			})
			s.Must("models", "alias", "via-"+name, name+"/far", scriptedModel)
		}
		t.Log(s.Must("servers", "list"))
		request := func(model, fields string) *http.Request {
			return harness.NewRequest(t, "POST", app.URL+"/v1/chat/completions", app.Key, `{"model":"`+model+`",`+hello+fields+`}`)
		}
		ask := func(model string) harness.Reply { return harness.Send(t, request(model, `,"max_tokens":4`)) }
		ask(scriptedModel).Want(200)

		streams := map[string]*http.Response{}
		for name := range servers {
			ask("via-"+name).Want(200, "Far away", `"model":"`+name+`/far`)
		}
		for name := range servers {
			streams[name] = harness.Open(t, request("via-"+name, `,"stream":true`))
			defer streams[name].Body.Close()
			readUntil(t, streams[name], "away")
		}
		desk.ip("link", "set", "far", "down")
		for name := range servers {
			began := time.Now()
			ask("via-"+name).Want(200, "Scripted", `"model":"scripted"`)
			t.Logf("%s fell back in %s", name, time.Since(began))
		}
		for name, stream := range streams {
			rest := harness.RestOf(t, stream)
			testkit.Contains(t, rest, `"error"`, "the server "+name+" is down")
			testkit.Equal(t, "another model went on", strings.Contains(rest, "Scripted"), false)
		}
		testkit.Contains(t, s.Must("ps"), "down")

		desk.ip("link", "set", "far", "up")
		for name := range servers {
			testkit.Eventually(t, name+" is used again", func() bool { return strings.Contains(ask("via-"+name).Body, "Far away") })
		}
		wantLeaveNeededBeyondTheNetwork(s, ask)
	})
}

func readUntil(t testing.TB, response *http.Response, part string) {
	var read []byte
	for next := make([]byte, 1); !bytes.Contains(read, []byte(part)); read = append(read, next...) {
		_, err := io.ReadFull(response.Body, next)
		testkit.Check(t, err)
	}
}

func wantLeaveNeededBeyondTheNetwork(s *harness.Scratch, ask func(model string) harness.Reply) {
	testkit.Contains(s.T, s.Run("servers", "add", "public", publicAddress+":8080").Stderr, "beyond this network")
	s.Must("models", "alias", "best", "public/far", scriptedModel)
	ask("public/far").Want(403, "gaiad openai key allow editor public")
	ask("best").Want(200, "Scripted")
	s.Must("openai", "key", "allow", "editor", "public")
	ask("best").Want(200, "Far away")

	s.Must("config", "set", "network_policy", "local_ai_only")
	ask("public/far").Want(403, "local_ai_only")
	ask("best").Want(200, "Scripted")
	ask("llama/far").Want(200, "Far away")
	s.Fails(1, []string{"ask", "-m", "public/far", "hi"}, "local_ai_only")
}
