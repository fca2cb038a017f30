package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"

	"gaiad/integration/standin/agent/script"
)

const requestsKept = 200

type agent struct {
	script.Behaviour

	mu       sync.Mutex
	seen     []script.Request
	runs     map[string]chan string // what each run in flight is told: a decision, a value, or cancel
	sessions map[string]session
	released chan struct{}
}

func newAgent(behaviour script.Behaviour, token string) http.Handler {
	a := &agent{Behaviour: behaviour, runs: map[string]chan string{}, sessions: map[string]session{}, released: make(chan struct{})}
	open, private := http.NewServeMux(), http.NewServeMux()
	open.HandleFunc("GET /health", a.health)
	open.HandleFunc("GET /version", a.version)
	open.HandleFunc("GET /v1/{id}/version", a.version)
	open.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+token {
			http.Error(w, `{"detail":"bad token"}`, http.StatusUnauthorized)
			return
		}
		a.remember(r)
		if strings.HasPrefix(r.URL.Path, "/v1/connections") {
			succeed(w, r)
		} else {
			private.ServeHTTP(w, r)
		}
	})
	private.HandleFunc("POST /v1/{id}/query", a.query)
	private.HandleFunc("POST /v1/{id}/query/{run}/{verb}", a.tell)
	private.HandleFunc("POST /v1/{id}/release", a.release)
	private.HandleFunc("GET /v1/{id}/init", a.readiness)
	private.HandleFunc("GET /v1/{id}/self", a.self)
	private.HandleFunc("POST /v1/{id}/spawn", spawn)
	private.HandleFunc("POST /v1/{id}/flood", flood)
	private.HandleFunc("PUT /v1/{id}/mirror", mirror)
	private.HandleFunc("GET /v1/{id}/ping", succeed)
	private.HandleFunc("/v1/{id}/any/method", succeed)
	private.HandleFunc("POST /v1/{id}/no-such-route", notFound)
	return open
}

// notFound is FastAPI's answer for a route that it lacks.
func notFound(w http.ResponseWriter, _ *http.Request) {
	http.Error(w, `{"detail":"Not Found"}`, http.StatusNotFound)
}

func succeed(w http.ResponseWriter, _ *http.Request) { reply(w, map[string]bool{"ok": true}) }

func reply(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value)
}

func (a *agent) remember(r *http.Request) {
	request := script.Request{Method: r.Method, Path: r.URL.Path}
	if r.ContentLength > 0 && r.ContentLength < 1<<20 {
		body, _ := io.ReadAll(r.Body)
		request.Body, r.Body = string(body), io.NopCloser(bytes.NewReader(body))
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.seen = append(a.seen[max(0, len(a.seen)-requestsKept):], request)
}

func (a *agent) health(w http.ResponseWriter, _ *http.Request) {
	if a.NeverHealthy {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	reply(w, map[string]string{"status": "ok", "service": a.Service})
}

func (a *agent) version(w http.ResponseWriter, _ *http.Request) {
	versions := map[string]string{"apiVersion": cmp.Or(a.APIVersion, "2.24"), "agentVersion": cmp.Or(a.AgentVersion, "1.0.0")}
	if a.APIVersion == "-" {
		delete(versions, "apiVersion")
	}
	reply(w, versions)
}

func (a *agent) self(w http.ResponseWriter, _ *http.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	self := script.Self{Args: os.Args, Env: map[string]string{}, Seen: a.seen}
	self.Dir, _ = os.Getwd()
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		self.Env[name] = value
	}
	reply(w, self)
}

// flood prints ?mib=N mebibytes with no end of line.
func flood(_ http.ResponseWriter, r *http.Request) {
	size, _ := strconv.Atoi(r.FormValue("mib"))
	for range size {
		fmt.Print(strings.Repeat("x", 1<<20))
	}
}

// mirror sends the body back as it arrives.
func mirror(w http.ResponseWriter, r *http.Request) {
	_ = http.NewResponseController(w).EnableFullDuplex()
	_, _ = io.Copy(w, r.Body)
}
