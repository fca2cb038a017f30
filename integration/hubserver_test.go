package integration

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
	"testing"
	"time"

	"gaiad/client"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/internal/download"
	"gaiad/internal/testkit"
)

// hubPlatform is this machine in the words of the hub's file names.
var hubPlatform = strings.NewReplacer("windows", "win32", "amd64", "x64").Replace(runtime.GOOS + "-" + runtime.GOARCH)

// agentHub is a loopback stand-in for GAIA's hub.
type agentHub struct {
	s      *scratch
	server *httptest.Server

	mu       sync.Mutex
	files    map[string]http.HandlerFunc
	versions map[string]map[string]json.RawMessage // by id
	requests []*http.Request
}

// hub points the home at an empty hub. It must come before the daemon starts.
func (s *scratch) hub() *agentHub {
	h := &agentHub{s: s, files: map[string]http.HandlerFunc{}, versions: map[string]map[string]json.RawMessage{}}
	h.server = httptest.NewServer(h)
	s.t.Cleanup(func() {
		h.server.CloseClientConnections()
		h.server.Close()
	})
	s.setenv("GAIA_HUB_URL=" + h.server.URL + "/")
	return h
}

func (h *agentHub) ServeHTTP(w http.ResponseWriter, r *http.Request) {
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

func (h *agentHub) handle(path string, serve http.HandlerFunc) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.files[path] = serve
}

func (h *agentHub) put(path string, content []byte) {
	h.handle(path, func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	})
}

// seen returns the requests for a path.
func (h *agentHub) seen(path string) (requests []*http.Request) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, r := range h.requests {
		if r.URL.Path == path {
			requests = append(requests, r)
		}
	}
	return requests
}

// hubFile is one published artifact.
type hubFile struct {
	Filename string `json:"filename"`
	Path     string `json:"path"`
	Size     int    `json:"size_bytes"`
	SHA256   string `json:"sha256"`
	content  []byte
}

func (h *agentHub) file(id, version, filename string, content []byte) hubFile {
	file := hubFile{filename, "agents/" + id + "/" + version + "/" + filename, len(content), fmt.Sprintf("%x", sha256.Sum256(content)), content}
	h.put("/"+file.Path, content)
	return file
}

// list adds a version to a verified Python package's manifest. more is further fields of the manifest, each after a comma.
func (h *agentHub) list(id, version, more string, files ...hubFile) {
	if h.versions[id] == nil {
		h.versions[id] = map[string]json.RawMessage{}
	}
	h.versions[id][version], _ = json.Marshal(map[string]any{"version": version, "artifact": files[0], "artifacts": files})
	versions, _ := json.Marshal(h.versions[id])
	h.put("/agents/"+id+"/manifest.json", fmt.Appendf(nil,
		`{"id": %q, "language": "python", "security_tier": "verified", "author": "AMD", "latest_version": %q, "versions": %s%s}`, id, version, versions, more))
	h.put("/agents/"+id+"/"+version+"/gaia-agent.yaml", []byte("version: "+version))
}

// publish offers the stand-in agent as a new version.
func (h *agentHub) publish(id, version string, behaviour agentscript.Behaviour) hubFile {
	behaviour.AgentVersion = version
	file := h.file(id, version, exeName(id+"-agent-"+hubPlatform), agentBinary(h.s.t, behaviour))
	h.list(id, version, "", file)
	return file
}

// stall has a download send its first half, and the rest only after letGo.
func (h *agentHub) stall(file hubFile) (letGo func()) {
	gate := make(chan struct{})
	h.handle("/"+file.Path, func(w http.ResponseWriter, r *http.Request) {
		h.put("/"+file.Path, file.content)
		w.Header().Set("Content-Length", fmt.Sprint(file.Size))
		_, _ = w.Write(file.content[:file.Size/2])
		_ = http.NewResponseController(w).Flush()
		select {
		case <-gate:
			_, _ = w.Write(file.content[file.Size/2:])
		case <-r.Context().Done():
		}
	})
	return func() { close(gate) }
}

func (a *agent) beginInstall(body string) reply {
	a.s.t.Helper()
	return a.s.call(http.MethodPost, "/daemon/v1/agents/"+a.id+"/install", body)
}

func (a *agent) installStatus() reply {
	a.s.t.Helper()
	return a.s.call(http.MethodGet, "/daemon/v1/agents/"+a.id+"/install-status", "")
}

// awaitInstall waits until a field of the install's status has a value, and returns the status.
func (a *agent) awaitInstall(field, value string) (status reply) {
	a.s.t.Helper()
	testkit.Eventually(a.s.t, "the install's "+field+" is "+value, func() bool {
		status = a.installStatus().want(200)
		return status.field(field) == value
	})
	return status
}

// serving starts the agent if need be, and returns the version that answers.
func (a *agent) serving() string {
	a.s.t.Helper()
	return *a.ensure().AgentVersion
}

// listed is the agent's row in `gaiad hub list --installed`, or the zero value.
func (a *agent) listed() client.CatalogEntry {
	a.s.t.Helper()
	for _, entry := range parse[client.Catalog](a.s.t, a.s.must("hub", "list", "--installed", "--json")).Agents {
		if entry.ID == a.id {
			return entry
		}
	}
	return client.CatalogEntry{}
}

func (a *agent) file(names ...string) string {
	return filepath.Join(filepath.Dir(a.executable), filepath.Join(names...))
}

func (s *scratch) hubWork() string { return s.paths.InHost("gaiad-hub") }

// agentFiles describes everything in the agents' folders and their work folders but logs and locks, to show that nothing changed.
func (s *scratch) agentFiles() string {
	var listing strings.Builder
	describe := func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Name() == "logs" {
			return fs.SkipDir
		}
		if !entry.IsDir() && !strings.HasSuffix(path, ".lock") {
			digest, _ := download.Digest(path)
			relative, _ := filepath.Rel(s.paths.Agents(), path)
			fmt.Fprintf(&listing, "%s %.8s\n", filepath.ToSlash(relative), digest)
		}
		return nil
	}
	_ = filepath.WalkDir(s.paths.Agents(), describe)
	_ = filepath.WalkDir(s.hubWork(), describe)
	return listing.String()
}

// runningFromHub is a home in which the flagship's version 1.0.0 is installed from a hub, and runs.
func runningFromHub(t testing.TB) (*scratch, *agentHub, *agent) {
	s := newScratch(t)
	h, gaia := s.hub(), s.agent("gaia")
	h.publish("gaia", "1.0.0", agentscript.Behaviour{})
	s.must("hub", "install", "gaia")
	gaia.ensure()
	return s, h, gaia
}

// wantRefused runs a command that must fail with every part, and leave the agent's files and process alone.
func (a *agent) wantRefused(args []string, parts ...string) {
	a.s.t.Helper()
	files, pid := a.s.agentFiles(), a.entry().PID
	a.s.fails(1, args, parts...)
	testkit.Equal(a.s.t, "the files", a.s.agentFiles(), files)
	if after := a.entry().PID; (pid == nil) != (after == nil) || (pid != nil && *pid != *after) {
		a.s.t.Errorf("gaiad %s disturbed the agent", strings.Join(args, " "))
	}
}
