package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/loopback"
)

// model is a loaded model and its process.
type model struct {
	script.Model
	contextSize int
	process     *exec.Cmd
	url         string
	real        bool // the process is a real llama-server
	exited      chan struct{}
	stopped     atomic.Bool // on purpose

	slots             int
	seats             []*seat
	requests, streams int
	lastUse           int64
}

var errLoad = errors.New("llama-server failed to start")

func (s *server) spawn(wanted script.Model, contextSize int) (*model, error) {
	behaviour := s.behaviour()
	port, err := loopback.FreePort()
	if err != nil || wanted.Broken {
		return nil, errLoad
	}
	m := &model{
		Model: wanted, contextSize: contextSize, url: loopback.URL(port),
		real: behaviour.LlamaServer != "" && wanted.File != "", exited: make(chan struct{}),
	}
	args := []string{"--ctx-size", strconv.Itoa(contextSize), "--port", strconv.Itoa(port), "--jinja", "--metrics"}
	if kind(wanted) == "embedding" {
		args = append(args, "--embeddings")
	}
	args = append(args, s.sharedArgs()...)
	if saved, ok := s.optionsOf(wanted.ID)["llamacpp_args"].(string); ok {
		args = append(args, strings.Fields(saved)...)
	}
	if wanted.ResidentMiB > 0 {
		args = append(args, "--fill", strconv.Itoa(wanted.ResidentMiB))
	}
	for role, flag := range map[string]string{"mmproj": "--mmproj", "draft": "--model-draft"} {
		if path := s.customOf(wanted.ID).paths[role]; path != "" {
			args = append(args, flag, path)
		}
	}
	if m.real {
		m.process = exec.Command(behaviour.LlamaServer, append(args, "-m", wanted.File, "--threads", strconv.Itoa(max(behaviour.Threads, 1)))...)
		dieWithParent(m.process)
	} else if m.process, err = s.ownBackend(args, behaviour); err != nil {
		return nil, err
	}
	m.process.Stdout, m.process.Stderr = os.Stdout, os.Stderr
	if err := m.process.Start(); err != nil {
		return nil, err
	}
	logLine("Info", "ProcessManager", "Process started successfully, PID: %d", m.process.Process.Pid)
	go func() {
		_ = m.process.Wait()
		if !m.stopped.Load() {
			logLine("Error", "BackendWatchdog", "llama-server backend marked unavailable: backend process exited while watchdog was active; "+
				"reaped exited backend process PID %d (exit_code=137)", m.process.Process.Pid)
		}
		close(m.exited)
	}()
	if !m.real {
		m.serveProps(max(behaviour.Slots, 1))
	}
	for m.real && !m.ready() {
		if m.dead() {
			return nil, errLoad
		}
		time.Sleep(poll)
	}
	if behaviour.SaveDelay > 0 {
		m.delaySaves(behaviour.SaveDelay)
	}
	logLine("Info", "WrappedServer", "llama-server is ready!")
	return m, nil
}

// delaySaves puts a proxy in front of the model's server.
func (m *model) delaySaves(perToken time.Duration) {
	target, _ := url.Parse(m.url)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ModifyResponse = func(response *http.Response) error {
		if response.Request.URL.Query().Get("action") != "save" {
			return nil
		}
		body, err := io.ReadAll(response.Body)
		response.Body = io.NopCloser(bytes.NewReader(body))
		var done struct {
			Tokens int `json:"n_saved"`
		}
		_ = json.Unmarshal(body, &done) // a refusal takes no time
		time.Sleep(time.Duration(done.Tokens) * perToken)
		return err
	}
	front := httptest.NewServer(proxy)
	m.url = front.URL
	go func() {
		<-m.exited
		front.Close()
	}()
}

// logLine prints as the real server logs.
func logLine(level, source, format string, args ...any) {
	fmt.Printf("%s [%s] (%s) %s\n", time.Now().Format("2006-01-02 15:04:05.000"), level, source, fmt.Sprintf(format, args...))
}

// ownBackend prepares this program, from where the real server keeps its backends.
func (s *server) ownBackend(args []string, behaviour script.Behaviour) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	path := filepath.Join(s.cache, "bin", "llamacpp", "cpu", "llama-server"+filepath.Ext(self))
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	if _, err := os.Stat(path); err != nil {
		program, err := os.ReadFile(self)
		if err := errors.Join(err, os.WriteFile(path, program, 0o700)); err != nil {
			return nil, err
		}
	}
	if behaviour.ChildOutlives {
		args = append(args, "--outlive")
	}
	if behaviour.ChildWorks {
		args = append(args, "--work")
	}
	cmd := exec.Command(path, args...)
	_, err = cmd.StdinPipe() // it closes when we die
	return cmd, err
}

func (m *model) ready() bool {
	response, err := loopback.Client.Get(m.url + "/health")
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

func (m *model) dead() bool {
	select {
	case <-m.exited:
		return true
	default:
		return false
	}
}

func (m *model) kill() {
	_ = m.process.Process.Kill()
	<-m.exited
}

// beModel is the process of a loaded model. It only exists: its parent writes the answers.
func beModel(args []string) error {
	if i := slices.Index(args, "--fill"); i >= 0 {
		size, _ := strconv.Atoi(args[i+1])
		defer runtime.KeepAlive(bytes.Repeat([]byte{1}, size<<20))
	}
	if slices.Contains(args, "--work") {
		go func() {
			for range time.Tick(50 * time.Millisecond) {
				for start := time.Now(); time.Since(start) < 10*time.Millisecond; {
					continue
				}
			}
		}()
	}
	_, err := io.Copy(io.Discard, os.Stdin)
	if slices.Contains(args, "--outlive") {
		time.Sleep(10 * time.Minute)
	}
	return err
}
