package harness

import (
	"net/http"
	"strings"

	"gaiad/client"
	"gaiad/internal/loopback"
	"gaiad/internal/testkit"
)

// Change asks for a change and waits for its end, or the daemon's.
func (a *Agent) Change(method, route, body string) {
	daemon := a.s.Client()
	if response, err := loopback.Client.Do(a.s.Request(method, "/host/v1/agents/"+a.ID+route, body)); err == nil {
		_ = response.Body.Close()
	}
	if route == "/install" {
		_, _ = client.PollInstall(a.s.T.Context(), a.ID, daemon.InstallStatus, func(client.InstallStatus) {})
	}
}

func (a *Agent) Reinstall(versions []string) {
	a.Change(http.MethodDelete, "", "")
	for _, version := range versions {
		a.Change(http.MethodPost, "/install", `{"version": "`+version+`"}`)
	}
	if len(versions) > 0 {
		a.Ensure()
	}
}

// WholeVersion is "version/previous", or "" if there is none. The program, its record and its description must agree.
func (a *Agent) WholeVersion() string {
	t, files := a.s.T, a.s.AgentFiles()
	for line := range strings.Lines(files) {
		if strings.HasPrefix(line, "../host/gaiad-hub/") && !strings.Contains(line, "/download/") && !strings.Contains(line, "/previous/") {
			t.Errorf("left behind: %s", line)
		}
	}
	catalog, err := a.s.Client().Catalog(t.Context(), client.CatalogRequest{InstalledOnly: true})
	testkit.Check(t, err)
	if len(catalog.Agents) == 0 {
		testkit.Equal(t, "parts of a version are left", testkit.Exists(a.File()) || strings.Contains(files, "/previous/"), false)
		return ""
	}
	version, previous := a.Serving(), catalog.Agents[0].PreviousVersion
	testkit.Equal(t, "the recorded version", *catalog.Agents[0].InstalledVersion, version)
	testkit.Equal(t, "the description", testkit.ReadFile(t, a.File("gaia-agent.yaml")), "version: "+version)
	testkit.Equal(t, "the previous version is whole", strings.Count(files, "/previous/") == 3, previous != "")
	return version + "/" + previous
}
