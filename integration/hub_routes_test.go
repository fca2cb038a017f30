package integration

import (
	"encoding/json"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/internal/testkit"
)

const hubIndex = `{"schema_version": 1, "generated_at": "2026-11-02T10:00:00Z", "agents": [
	{"id": "gaia", "name": "GAIA\u001b[2J", "latest_version": "3.0.0", "security_tier": "verified", "download_size_bytes": 2048, "eval_score": 91.5,
	 "min_gaia_versions": {"1.0.0": "", "2.0.0": "0.25.0", "3.0.0": "0.26.0", "4.0.0-rc1": ""}},
	{"id": "email", "latest_version": "1.0.0", "deprecated": true},
	{"id": "zebra", "latest_version": "1.0.0", "min_gaia_version": "0.25"}, {"id": "../up"}, {"name": "no id"}, 7]}`

func (s *scratch) catalog(query string) (catalog reply, entries []reply) {
	s.t.Helper()
	catalog = s.call(http.MethodGet, "/daemon/v1/catalog"+query, "").want(200)
	for _, entry := range parse[[]json.RawMessage](s.t, catalog.field("agents")) {
		entries = append(entries, reply{t: s.t, body: string(entry)})
	}
	return catalog, entries
}

func TestHubCatalog(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	h := s.hub()
	s.start()
	s.call(http.MethodGet, "/daemon/v1/catalog", "").want(503, "unreachable", "GAIA_HUB_URL")
	s.call(http.MethodGet, "/daemon/v1/catalog?refresh=perhaps", "").want(422, "refresh")
	empty, _ := s.catalog("?installed_only=True")
	empty.wantFields("agents", "[]", "source", `"local"`, "offline", "false", "generated_at", "null", "unsupervised_filtered", "[]")

	h.put("/index.json", []byte(hubIndex))
	catalog, entries := s.catalog("")
	catalog.wantFields("source", `"network"`, "offline", "false", "generated_at", `"2026-11-02T10:00:00Z"`,
		"hub_url", `"`+h.server.URL+`"`, "unsupervised_filtered", `["../up","zebra"]`)
	testkit.Equal(t, "entries", len(entries), 1)
	entries[0].wantFields("id", `"gaia"`, "eval_score", "91.5", "installed", "false", "installed_version", "null", "update_available", "false",
		"supervised", "true", "installable_version", `"2.0.0"`, "requires_gaia_version", `"0.26.0"`, "core_gate_error", "")

	s.installAgent("gaia")
	h.publish("email", "1.0.0", agentscript.Behaviour{})
	s.must("hub", "install", "email")
	testkit.WriteFile(t, filepath.Join(s.paths.Agents(), "tool", ".installed"), `{"version": "0.3.0+b1"}`)
	catalog, entries = s.catalog("?include_unsupervised=1")
	catalog.wantFields("source", `"memory"`, "unsupervised_filtered", "[]")
	entries[0].wantFields("installed", "true", "installed_version", `"1.0.0"`, "update_available", "true")
	entries[1].wantFields("id", `"email"`, "update_available", "false")
	entries[2].wantFields("supervised", "false", "installable_version", "null").want(0, "core_gate_error")
	listing := s.run("hub", "list")
	testkit.Contains(t, listing.stdout, "gaia   3.0.0   1.0.0      2.0 KiB  GAIA[2J  update available, the latest needs GAIA 0.26.0", "deprecated")
	testkit.Contains(t, listing.stderr, "zebra")
	_, entries = s.catalog("?installed_only=true")
	entries[1].wantFields("id", `"gaia"`, "eval_score", "91.5")
	entries[2].wantFields("id", `"tool"`, "name", `"tool"`, "installed_version", `"0.3.0+b1"`, "supervised", "false")
	testkit.Equal(t, "fetches", len(h.seen("/index.json")), 2)
	s.call(http.MethodDelete, "/host/v1/agents/tool", "").want(200).wantFields("agent_id", `"tool"`, "status", `"uninstalled"`)

	h.put("/index.json", []byte(`{"agents": {}}`))
	s.call(http.MethodGet, "/daemon/v1/catalog?refresh=true", "").want(503, "malformed")
	h.put("/index.json", []byte("<html>Sign in to this network"))
	catalog, entries = s.catalog("?refresh=true")
	catalog.wantFields("source", `"cache"`, "offline", "true", "generated_at", `"2026-11-02T10:00:00Z"`)
	testkit.Equal(t, "cached entries", len(entries), 2)
	testkit.Equal(t, "the cache", testkit.ReadFile(t, filepath.Join(s.paths.Root, "catalog-cache.json")), hubIndex)
	h.server.Close()
	s.must("restart")
	s.fails(0, []string{"hub", "list"}, "cached catalog")
}

func TestHubInstallRoutes(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	h, gaia := s.hub(), s.agent("gaia")
	record := s.start()
	for _, route := range []string{"GET /catalog", "POST /agents/gaia/install", "POST /agents/gaia/install-from-lock",
		"GET /agents/gaia/install-status", "POST /agents/gaia/rollback", "DELETE /agents/gaia"} {
		method, path, _ := strings.Cut(route, " ")
		send(t, newRequest(t, method, record.URL()+"/host/v1"+path, "", "")).want(401)
	}
	for _, id := range []string{"nobody", "GAIA", "%2E%2E", "a%2Fb", ".gaiad"} {
		s.agent(id).beginInstall("").want(404, "no agent")
		s.call(http.MethodDelete, "/daemon/v1/agents/"+id, "").want(404)
	}
	s.agent("assistant").beginInstall("").want(400, "nothing to install")
	gaia.installStatus().want(404, "no install")
	gaia.beginInstall("").want(502, "no manifest")
	for _, text := range []string{`{"versions": {}}`, `{"versions": 3}`, "<html>"} {
		h.put("/agents/gaia/manifest.json", []byte(text))
		gaia.beginInstall("").want(502, "no usable manifest")
	}

	h.publish("gaia", "1.0.0", agentscript.Behaviour{})
	latest := h.publish("gaia", "1.1.0", agentscript.Behaviour{})
	h.list("gaia", "1.1.0", `, "security_tier": "community", "author": "Acme", "min_gaia_version": "0.26.0", "deprecated": true`, latest)
	for _, body := range []string{"", "[]", `{"trusted": "true"}`, `{"trusted": 1}`, `{"version": "1.1.0"}`} {
		gaia.beginInstall(body).want(403, "Acme", "community", "--trust")
	}
	gaia.beginInstall(`{"version": 1, "trusted": true}`).want(422, "version")
	gaia.beginInstall(`{"version": "1.1.0", "trusted": true}`).want(409, "needs GAIA 0.26.0", "gaia_version")
	gaia.installStatus().want(404)

	gaia.beginInstall(`{"version": null, "trusted": true}`).want(202).wantFields("agent_id", `"gaia"`, "status", `"queued"`, "version", "null")
	gaia.awaitInstall("status", `"completed"`).wantFields("agent_id", `"gaia"`, "phase", `"completed"`, "percent", "100", "version", `"1.0.0"`, "error", "null")
	s.must("config", "set", "gaia_version", "0.26.0")
	s.fails(0, []string{"hub", "install", "gaia", "--trust"}, "1.1.0 is deprecated")
	testkit.Equal(t, "the claimed release", h.seen("/" + latest.Path)[0].Header.Get("X-GAIA-Core-Version"), "0.26.0")
	s.call(http.MethodDelete, "/daemon/v1/agents/gaia", "").want(200).wantFields("agent_id", `"gaia"`, "status", `"uninstalled"`)
	gaia.installStatus().want(404)
	s.call(http.MethodDelete, "/daemon/v1/agents/gaia", "").want(404, "not installed")
}
