package hub

import (
	"encoding/json"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"gaiad/integration/internal/harness"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/internal/testkit"
)

const hubIndex = `{"schema_version": 1, "generated_at": "2026-11-02T10:00:00Z", "agents": [
	{"id": "gaia", "name": "GAIA\u001b[2J", "latest_version": "3.0.0", "security_tier": "verified", "download_size_bytes": 2048, "eval_score": 91.5,
	 "min_gaia_versions": {"1.0.0": "", "2.0.0": "0.25.0", "3.0.0": "0.26.0", "4.0.0-rc1": ""}},
	{"id": "email", "latest_version": "1.0.0", "deprecated": true},
	{"id": "zebra", "latest_version": "1.0.0", "min_gaia_version": "0.25"}, {"id": "../up"}, {"name": "no id"}, 7]}`

func getCatalog(s *harness.Scratch, query string) (catalog harness.Reply, entries []harness.Reply) {
	s.T.Helper()
	catalog = s.Call(http.MethodGet, "/daemon/v1/catalog"+query, "").Want(200)
	for _, entry := range harness.Parse[[]json.RawMessage](s.T, catalog.Field("agents")) {
		entries = append(entries, harness.Reply{T: s.T, Body: string(entry)})
	}
	return catalog, entries
}

func TestHubCatalog(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	h := s.Hub()
	s.Start()
	s.Call(http.MethodGet, "/daemon/v1/catalog", "").Want(503, "unreachable", "GAIA_HUB_URL")
	s.Call(http.MethodGet, "/daemon/v1/catalog?refresh=perhaps", "").Want(422, "refresh")
	empty, _ := getCatalog(s, "?installed_only=True")
	empty.WantFields("agents", "[]", "source", `"local"`, "offline", "false", "generated_at", "null", "unsupervised_filtered", "[]")

	h.Put("/index.json", []byte(hubIndex))
	catalog, entries := getCatalog(s, "")
	catalog.WantFields("source", `"network"`, "offline", "false", "generated_at", `"2026-11-02T10:00:00Z"`,
		"hub_url", `"`+h.Server.URL+`"`, "unsupervised_filtered", `["../up","zebra"]`)
	testkit.Equal(t, "entries", len(entries), 1)
	entries[0].WantFields("id", `"gaia"`, "eval_score", "91.5", "installed", "false", "installed_version", "null", "update_available", "false",
		"supervised", "true", "installable_version", `"2.0.0"`, "requires_gaia_version", `"0.26.0"`, "core_gate_error", "")

	s.InstallAgent("gaia")
	h.Publish("email", "1.0.0", agentscript.Behaviour{})
	s.Must("hub", "install", "email")
	testkit.WriteFile(t, filepath.Join(s.Paths.Agents(), "tool", ".installed"), `{"version": "0.3.0+b1"}`)
	catalog, entries = getCatalog(s, "?include_unsupervised=1")
	catalog.WantFields("source", `"memory"`, "unsupervised_filtered", "[]")
	entries[0].WantFields("installed", "true", "installed_version", `"1.0.0"`, "update_available", "true")
	entries[1].WantFields("id", `"email"`, "update_available", "false")
	entries[2].WantFields("supervised", "false", "installable_version", "null").Want(0, "core_gate_error")
	listing := s.Run("hub", "list")
	testkit.Contains(t, listing.Stdout, "gaia   3.0.0   1.0.0      2.0 KiB  GAIA[2J  update available, the latest needs GAIA 0.26.0", "deprecated")
	testkit.Contains(t, listing.Stderr, "zebra")
	_, entries = getCatalog(s, "?installed_only=true")
	entries[1].WantFields("id", `"gaia"`, "eval_score", "91.5")
	entries[2].WantFields("id", `"tool"`, "name", `"tool"`, "installed_version", `"0.3.0+b1"`, "supervised", "false")
	testkit.Equal(t, "fetches", len(h.Seen("/index.json")), 2)
	s.Call(http.MethodDelete, "/host/v1/agents/tool", "").Want(200).WantFields("agent_id", `"tool"`, "status", `"uninstalled"`)

	h.Put("/index.json", []byte(`{"agents": {}}`))
	s.Call(http.MethodGet, "/daemon/v1/catalog?refresh=true", "").Want(503, "malformed")
	h.Put("/index.json", []byte("<html>Sign in to this network"))
	catalog, entries = getCatalog(s, "?refresh=true")
	catalog.WantFields("source", `"cache"`, "offline", "true", "generated_at", `"2026-11-02T10:00:00Z"`)
	testkit.Equal(t, "cached entries", len(entries), 2)
	testkit.Equal(t, "the cache", testkit.ReadFile(t, filepath.Join(s.Paths.Root, "catalog-cache.json")), hubIndex)
	h.Server.Close()
	s.Must("restart")
	s.Fails(0, []string{"hub", "list"}, "cached catalog")
}

func TestHubInstallRoutes(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	h, gaia := s.Hub(), s.Agent("gaia")
	record := s.Start()
	for _, route := range []string{"GET /catalog", "POST /agents/gaia/install", "POST /agents/gaia/install-from-lock",
		"GET /agents/gaia/install-status", "POST /agents/gaia/rollback", "DELETE /agents/gaia"} {
		method, path, _ := strings.Cut(route, " ")
		harness.Send(t, harness.NewRequest(t, method, record.URL()+"/host/v1"+path, "", "")).Want(401)
	}
	for _, id := range []string{"nobody", "GAIA", "%2E%2E", "a%2Fb", ".gaiad"} {
		s.Agent(id).BeginInstall("").Want(404, "no agent")
		s.Call(http.MethodDelete, "/daemon/v1/agents/"+id, "").Want(404)
	}
	s.Agent("assistant").BeginInstall("").Want(400, "nothing to install")
	gaia.InstallStatus().Want(404, "no install")
	gaia.BeginInstall("").Want(502, "no manifest")
	for _, text := range []string{`{"versions": {}}`, `{"versions": 3}`, "<html>"} {
		h.Put("/agents/gaia/manifest.json", []byte(text))
		gaia.BeginInstall("").Want(502, "no usable manifest")
	}

	h.Publish("gaia", "1.0.0", agentscript.Behaviour{})
	latest := h.Publish("gaia", "1.1.0", agentscript.Behaviour{})
	h.List("gaia", "1.1.0", `, "security_tier": "community", "author": "Acme", "min_gaia_version": "0.26.0", "deprecated": true`, latest)
	for _, body := range []string{"", "[]", `{"trusted": "true"}`, `{"trusted": 1}`, `{"version": "1.1.0"}`} {
		gaia.BeginInstall(body).Want(403, "Acme", "community", "--trust")
	}
	gaia.BeginInstall(`{"version": 1, "trusted": true}`).Want(422, "version")
	gaia.BeginInstall(`{"version": "1.1.0", "trusted": true}`).Want(409, "needs GAIA 0.26.0", "gaia_version")
	gaia.InstallStatus().Want(404)

	gaia.BeginInstall(`{"version": null, "trusted": true}`).Want(202).WantFields("agent_id", `"gaia"`, "status", `"queued"`, "version", "null")
	gaia.AwaitInstall("status", `"completed"`).WantFields("agent_id", `"gaia"`, "phase", `"completed"`, "percent", "100", "version", `"1.0.0"`, "error", "null")
	s.Must("config", "set", "gaia_version", "0.26.0")
	s.Fails(0, []string{"hub", "install", "gaia", "--trust"}, "1.1.0 is deprecated")
	testkit.Equal(t, "the claimed release", h.Seen("/" + latest.Path)[0].Header.Get("X-GAIA-Core-Version"), "0.26.0")
	s.Call(http.MethodDelete, "/daemon/v1/agents/gaia", "").Want(200).WantFields("agent_id", `"gaia"`, "status", `"uninstalled"`)
	gaia.InstallStatus().Want(404)
	s.Call(http.MethodDelete, "/daemon/v1/agents/gaia", "").Want(404, "not installed")
}
