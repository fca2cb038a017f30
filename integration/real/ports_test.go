//go:build real && linux

package real

import (
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"gaiad/integration/gguf"
	"gaiad/integration/internal/harness"
	"gaiad/internal/proc"
	"gaiad/internal/testkit"
)

const privatePrompt = "Zebras"

// probes are sent to every port, with no credential.
var probes = strings.Fields(`GET/ GET/live GET/health GET/version GET/metrics GET/props GET/slots GET/v1/models GET/api/v1/models
	GET/api/v1/health GET/api/tags GET/host/v1/status GET/host/v1/dashboard GET/host/v1/dashboard/state GET/v1/assistant/init
	POST/v1/chat/completions POST/api/v1/chat/completions POST/api/chat POST/v1/messages POST/v1/assistant/query POST/host/v1/models/lease
	SOCKET/realtime SOCKET/logs/stream`)

const wholeLlamaServer = "GET/health GET/ GET/metrics GET/props GET/slots GET/v1/models GET/api/tags " +
	"POST/v1/chat/completions POST/api/chat POST/v1/messages"

// The threat model in docs/guarantees.md states these: which probes each port answers.
var (
	openToAnotherUser = map[string]string{
		"control plane": "GET/host/v1/dashboard",
		"OpenAI port":   "GET/health GET/api/v1/health",
		"assistant":     "GET/health GET/version",
		"lemond":        "GET/live GET/",
		"llama-server":  wholeLlamaServer,
	}
	openToAWebPage = map[string]string{"llama-server": wholeLlamaServer}
)

func TestWhatAWebPageReachesOnEveryPort(t *testing.T) {
	isolated(t, func(s *harness.Scratch) {
		probeEveryPort(s, openToAWebPage, "Origin: https://example.com\r\n", nil)
	})
}

func TestWhatAnotherUserReachesOnEveryPort(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can run a program as another user")
	}
	isolated(t, func(s *harness.Scratch) {
		probeEveryPort(s, openToAnotherUser, "", &syscall.Credential{Uid: 65534, Gid: 65534})
	})
}

func probeEveryPort(s *harness.Scratch, open map[string]string, header string, user *syscall.Credential) {
	ports := openEveryPort(s)
	var probing sync.WaitGroup
	defer probing.Wait()
	for _, port := range ports {
		expected := strings.Fields(open[port.role])
		// That the probes arrive is shown by one that must be answered.
		if len(expected) > 0 && port.answersHTTP {
			testkit.Contains(s.T, exchangeAs(user, port.Listener, probeText(expected[0], header)), "HTTP/1.1 200")
		}
		for _, probe := range probes {
			probing.Go(func() {
				reply := exchangeAs(user, port.Listener, probeText(probe, header))
				answered := strings.HasPrefix(reply, "HTTP/1.1 2") || strings.HasPrefix(reply, "HTTP/1.1 101")
				if (answered && !slices.Contains(expected, probe)) || strings.Contains(reply, privatePrompt) {
					s.T.Errorf("the %s on port %d answers %s: %.300s", port.role, port.Port, probe, reply)
				}
			})
		}
	}
}

type openPort struct {
	proc.Listener
	role        string
	answersHTTP bool // and not only WebSockets
}

// openEveryPort has the daemon and its children listen wherever they can, and finds those ports in the system's table.
func openEveryPort(s *harness.Scratch) (ports []openPort) {
	s.Setenv("PYTHONPATH=" + filepath.Join(s.Dir, "site"))
	testkit.WriteGAIA(s.T, s.Getenv("PYTHONPATH"), "0.23.0", "11.5.0", "")
	s.InstallLemonadeWithLlamaServer()
	file := filepath.Join(s.Dir, scriptedModel+".gguf")
	testkit.Check(s.T, gguf.Model{Reply: scriptedAnswer}.Write(file))
	s.Must("models", "import", file)
	s.EnableOpenAI()
	s.Must("openai", "enable", "--ollama")
	s.Must("ask", privatePrompt)
	s.Call("POST", "/host/v1/previews", fmt.Sprintf(`{"name":"p","pid":%d}`, os.Getpid())).Want(200)

	assistant, lemond := *s.Agent("assistant").Entry().Port, s.Lemond().State()
	known := map[int]string{
		s.Record().Port: "control plane", s.OpenAIStatus().Port: "OpenAI port", 13305: "lasting address", assistant: "assistant",
		11434: "Ollama's port",
	}
	ours := map[int]string{}
	for process, command := range s.Processes() {
		ours[process.PID] = command
	}
	listeners, err := proc.Listeners(s.T.Context())
	testkit.Check(s.T, err)
	roles := map[string]bool{}
	for _, listener := range listeners {
		port := openPort{listener, known[listener.Port], listener.PID != lemond.PID || listener.Port == lemond.Port}
		switch {
		case ours[listener.PID] == "":
			continue
		case strings.Contains(ours[listener.PID], "llama-server"):
			port.role = "llama-server"
		case listener.PID == lemond.PID:
			port.role = "lemond"
		case port.role == "":
			port.role = "preview"
		}
		testkit.Equal(s.T, port.role+" listens only on loopback", net.ParseIP(listener.Address).IsLoopback(), true)
		ports, roles[port.role] = append(ports, port), true
	}
	testkit.Equal(s.T, "the ports", strings.Join(slices.Sorted(maps.Keys(roles)), ", "),
		"Ollama's port, OpenAI port, assistant, control plane, lasting address, lemond, llama-server, preview")
	return ports
}

func probeText(probe, header string) string {
	method, path, _ := strings.Cut(probe, "/")
	body := ""
	switch method {
	case "SOCKET":
		method = http.MethodGet
		header += "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n"
	case http.MethodPost:
		body = `{"model":"` + scriptedModel + `","max_tokens":1,"stream":false,` + hello + `}`
		header += "Content-Type: text/plain\r\nContent-Length: " + strconv.Itoa(len(body)) + "\r\nConnection: close\r\n"
	default:
		header += "Connection: close\r\n"
	}
	return method + " /" + path + " HTTP/1.1\r\nHost: localhost\r\n" + header + "\r\n" + body
}

// exchangeAs sends a request from a process of a user's, or of our own if that is nil. It reads for up to 5 s.
func exchangeAs(user *syscall.Credential, to proc.Listener, request string) string {
	caller := exec.Command("bash", "-c", `exec 3<>"/dev/tcp/$0/$1" && printf %s "$2" >&3 && timeout 5 cat <&3`,
		to.Address, strconv.Itoa(to.Port), request)
	caller.Dir, caller.SysProcAttr = "/", &syscall.SysProcAttr{Credential: user}
	reply, _ := caller.Output() // a refusal can be a reset
	return string(reply)
}
