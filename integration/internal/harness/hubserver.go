package harness

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"

	"gaiad/client"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/internal/download"
	"gaiad/internal/testkit"
)

// HubPlatform is this machine in the words of the hub's file names.
var HubPlatform = strings.NewReplacer("windows", "win32", "amd64", "x64").Replace(runtime.GOOS + "-" + runtime.GOARCH)

// AgentHub is a loopback stand-in for GAIA's hub.
type AgentHub struct {
	s      *Scratch
	Server *httptest.Server

	mu       sync.Mutex
	files    map[string]http.HandlerFunc
	versions map[string]map[string]json.RawMessage // by id
	requests []*http.Request
}

// Hub points the home at an empty hub. It must come before the daemon starts.
func (s *Scratch) Hub() *AgentHub {
	h := &AgentHub{s: s, files: map[string]http.HandlerFunc{}, versions: map[string]map[string]json.RawMessage{}}
	h.Server = httptest.NewServer(h)
	s.T.Cleanup(func() {
		h.Server.CloseClientConnections()
		h.Server.Close()
	})
	s.Setenv("GAIA_HUB_URL=" + h.Server.URL + "/")
	return h
}

func (h *AgentHub) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.mu.Lock()
	h.requests = append(h.requests, r)
	serve := h.files[r.URL.Path]
	h.mu.Unlock()
	if serve == nil {
		http.Error(w, `{"error": {"code": "not_found", "message": "no such object"}}`, http.StatusNotFound)
		return
	}
	serve(w, r)
}

func (h *AgentHub) Handle(path string, serve http.HandlerFunc) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.files[path] = serve
}

func (h *AgentHub) Put(path string, content []byte) {
	h.Handle(path, func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	})
}

// Seen returns the requests for a path.
func (h *AgentHub) Seen(path string) (requests []*http.Request) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, r := range h.requests {
		if r.URL.Path == path {
			requests = append(requests, r)
		}
	}
	return requests
}

// HubFile is one published artifact.
type HubFile struct {
	Filename string `json:"filename"`
	Path     string `json:"path"`
	Size     int    `json:"size_bytes"`
	SHA256   string `json:"sha256"`
	Content  []byte `json:"-"`
}

func (h *AgentHub) File(id, version, filename string, content []byte) HubFile {
	file := HubFile{filename, "agents/" + id + "/" + version + "/" + filename, len(content), fmt.Sprintf("%x", sha256.Sum256(content)), content}
	h.Put("/"+file.Path, content)
	return file
}

// List adds a version to a verified Python package's manifest. more is further fields of the manifest, each after a comma.
func (h *AgentHub) List(id, version, more string, files ...HubFile) {
	if h.versions[id] == nil {
		h.versions[id] = map[string]json.RawMessage{}
	}
	h.versions[id][version], _ = json.Marshal(map[string]any{"version": version, "artifact": files[0], "artifacts": files})
	versions, _ := json.Marshal(h.versions[id])
	h.Put("/agents/"+id+"/manifest.json", fmt.Appendf(nil,
		`{"id": %q, "language": "python", "security_tier": "verified", "author": "AMD", "latest_version": %q, "versions": %s%s}`, id, version, versions, more))
	h.Put("/agents/"+id+"/"+version+"/gaia-agent.yaml", []byte("version: "+version))
}

// Publish offers the stand-in agent as a new version.
func (h *AgentHub) Publish(id, version string, behaviour agentscript.Behaviour) HubFile {
	behaviour.AgentVersion = version
	file := h.File(id, version, ExeName(id+"-agent-"+HubPlatform), AgentBinary(h.s.T, behaviour))
	h.List(id, version, "", file)
	return file
}

// Stall has a download send its first half, and the rest only after letGo.
func (h *AgentHub) Stall(file HubFile) (letGo func()) {
	gate := make(chan struct{})
	h.Handle("/"+file.Path, func(w http.ResponseWriter, r *http.Request) {
		h.Put("/"+file.Path, file.Content)
		w.Header().Set("Content-Length", fmt.Sprint(file.Size))
		_, _ = w.Write(file.Content[:file.Size/2])
		_ = http.NewResponseController(w).Flush()
		select {
		case <-gate:
			_, _ = w.Write(file.Content[file.Size/2:])
		case <-r.Context().Done():
		}
	})
	return func() { close(gate) }
}

func (a *Agent) BeginInstall(body string) Reply {
	a.s.T.Helper()
	return a.s.Call(http.MethodPost, "/daemon/v1/agents/"+a.ID+"/install", body)
}

func (a *Agent) InstallStatus() Reply {
	a.s.T.Helper()
	return a.s.Call(http.MethodGet, "/daemon/v1/agents/"+a.ID+"/install-status", "")
}

// AwaitInstall waits until a field of the install's status has a value, and returns the status.
func (a *Agent) AwaitInstall(field, value string) (status Reply) {
	a.s.T.Helper()
	testkit.Eventually(a.s.T, "the install's "+field+" is "+value, func() bool {
		status = a.InstallStatus().Want(200)
		return status.Field(field) == value
	})
	return status
}

// Serving starts the agent if need be, and returns the version that answers.
func (a *Agent) Serving() string {
	a.s.T.Helper()
	return *a.Ensure().AgentVersion
}

// Listed is the agent's row in `gaiad hub list --installed`, or the zero value.
func (a *Agent) Listed() client.CatalogEntry {
	a.s.T.Helper()
	for _, entry := range Parse[client.Catalog](a.s.T, a.s.Must("hub", "list", "--installed", "--json")).Agents {
		if entry.ID == a.ID {
			return entry
		}
	}
	return client.CatalogEntry{}
}

func (a *Agent) File(names ...string) string {
	return filepath.Join(filepath.Dir(a.Executable), filepath.Join(names...))
}

func (s *Scratch) HubWork() string { return s.Paths.InHost("gaiad-hub") }

// AgentFiles describes everything in the agents' folders and their work folders but logs and locks, to show that nothing changed.
func (s *Scratch) AgentFiles() string {
	var listing strings.Builder
	describe := func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Name() == "logs" {
			return fs.SkipDir
		}
		if !entry.IsDir() && !strings.HasSuffix(path, ".lock") {
			digest, _ := download.Digest(path)
			relative, _ := filepath.Rel(s.Paths.Agents(), path)
			fmt.Fprintf(&listing, "%s %.8s\n", filepath.ToSlash(relative), digest)
		}
		return nil
	}
	_ = filepath.WalkDir(s.Paths.Agents(), describe)
	_ = filepath.WalkDir(s.HubWork(), describe)
	return listing.String()
}

// WantRefused runs a command that must fail with every part, and leave the agent's files and process alone.
func (a *Agent) WantRefused(args []string, parts ...string) {
	a.s.T.Helper()
	files, pid := a.s.AgentFiles(), a.Entry().PID
	a.s.Fails(1, args, parts...)
	testkit.Equal(a.s.T, "the files", a.s.AgentFiles(), files)
	if after := a.Entry().PID; (pid == nil) != (after == nil) || (pid != nil && *pid != *after) {
		a.s.T.Errorf("gaiad %s disturbed the agent", strings.Join(args, " "))
	}
}
