//go:build real

package real

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"gaiad/integration/gguf"
	"gaiad/integration/internal/harness"
	"gaiad/internal/modelserver"
	"gaiad/internal/testkit"
	"gaiad/lemonade"
)

const (
	scriptedModel = "scripted"
	maxRequests   = 12 // after which a client that loops is refused
)

// exchange is one request of a client's, and what came of it.
type exchange struct {
	Method, Target string
	Header         http.Header
	Body           string
	Status         int
	Prompt         string // as the model got it; empty if the request never reached the model
}

// tap stands between a client and gaiad's port. It passes one request at a time, so that each can be matched with its prompt.
type tap struct {
	s         *harness.Scratch
	port, url string

	mu       sync.Mutex
	seen     []exchange
	lastTask int
}

// importScripted serves a generated model as scriptedModel.
func importScripted(s *harness.Scratch, model gguf.Model) {
	s.T.Helper()
	s.Setenv("LLAMA_SERVER_SLOTS_DEBUG=1") // shows each slot's prompt
	s.InstallLemonadeWithLlamaServer(chatModel)
	file := filepath.Join(s.Dir, scriptedModel+".gguf")
	testkit.Check(s.T, model.Write(file))
	s.Must("models", "import", file)
}

// tapModel is importScripted, and opens the port.
func tapModel(s *harness.Scratch, model gguf.Model) *tap {
	s.T.Helper()
	importScripted(s, model)
	return tapPort(s)
}

func tapPort(s *harness.Scratch) *tap {
	s.T.Helper()
	t := &tap{s: s, port: s.EnableOpenAI().URL, lastTask: -1}
	server := httptest.NewServer(t)
	s.T.Cleanup(server.Close)
	t.url = server.URL
	return t
}

// settings are what `gaiad openai setup` prints for an app, with the tap's address for the port's.
func (t *tap) settings(app string) string {
	t.s.T.Helper()
	return strings.ReplaceAll(t.s.Must("openai", "setup", app, "--model", scriptedModel), t.port, t.url)
}

// intercept puts a script in a program's place on the PATH, which swaps the port's address for the tap's in all that a launch gives it.
func (t *tap) intercept(program string) {
	t.s.T.Helper()
	script := testkit.WriteFile(t.s.T, filepath.Join(t.s.Dir, "intercepted", filepath.Base(program)), fmt.Sprintf(`#!/bin/bash
		port=%q tap=%q
		for name in $(compgen -e); do export "$name=${!name//$port/$tap}"; done
		sed -i "s,$port,$tap,g" %q/* 2>/dev/null
		exec %q "${@//$port/$tap}"`, t.port, t.url, t.s.Paths.InHost("gaiad-apps"), program))
	testkit.Check(t.s.T, os.Chmod(script, 0o700))
	putOnPath(t.s, script)
}

func putOnPath(s *harness.Scratch, program string) {
	s.Setenv("PATH=" + filepath.Dir(program) + ":" + s.Getenv("PATH"))
}

// exchanges returns those that ended since the last call.
func (t *tap) exchanges() []exchange {
	t.mu.Lock()
	defer t.mu.Unlock()
	seen := t.seen
	t.seen = nil
	return seen
}

func (t *tap) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // gaiad refuses one that is cut short
	r.Body = io.NopCloser(bytes.NewReader(body))
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.seen) >= maxRequests {
		t.s.T.Errorf("the client made more than %d requests", maxRequests)
		http.Error(w, "too many turns", http.StatusBadRequest)
		return
	}
	seen := exchange{Method: r.Method, Target: r.RequestURI, Header: r.Header, Body: string(body)}
	defer func() { // the proxy panics if the client leaves at a stream's last event
		seen.Prompt = t.newPrompt()
		t.seen = append(t.seen, seen)
	}()
	port, _ := url.Parse(t.port)
	proxy := httputil.ReverseProxy{
		Rewrite:        func(r *httputil.ProxyRequest) { r.SetURL(port) },
		ModifyResponse: func(response *http.Response) error { seen.Status = response.StatusCode; return nil },
		FlushInterval:  -1,
	}
	proxy.ServeHTTP(w, r)
}

type backend struct {
	Model string `json:"model_name"`
	URL   string `json:"backend_url"`
}

type slot struct {
	Task   int    `json:"id_task"`
	Prompt string `json:"prompt"`
}

// newPrompt asks llama-server for its latest prompt, and returns it if that is new.
func (t *tap) newPrompt() string {
	ctx := context.Background()
	var health struct {
		Models []backend `json:"all_models_loaded"`
	}
	lemonade, err := lemonade.Own(t.s.Paths)
	if err != nil || lemonade.Call(ctx, http.MethodGet, "/health", nil, &health) != nil {
		return ""
	}
	i := slices.IndexFunc(health.Models, func(b backend) bool { return b.Model == scriptedModel })
	if i < 0 {
		return ""
	}
	var slots []slot
	llama := modelserver.Endpoint{BaseURL: strings.TrimSuffix(health.Models[i].URL, "/v1")}
	if err := llama.Call(ctx, http.MethodGet, "/slots", nil, &slots); err != nil {
		t.s.T.Errorf("llama-server's slots: %v", err)
	}
	slots = slices.DeleteFunc(slots, func(s slot) bool { return s.Prompt == "" || s.Task <= t.lastTask })
	if len(slots) == 0 {
		return ""
	}
	latest := slices.MaxFunc(slots, func(a, b slot) int { return cmp.Compare(a.Task, b.Task) })
	t.lastTask = latest.Task
	return latest.Prompt
}
