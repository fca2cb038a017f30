package daemon

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/gin-gonic/gin"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/sidecars/hub"
)

// openHub builds d.hub, and settles any swap that a crash cut short, before any agent starts.
func (d *daemon) openHub() {
	d.hub = hub.Open(hub.Options{Paths: d.paths, Events: d.events, Agents: d.agents, Hold: d.relay.Hold, OnIdle: d.workEnded})
}

func (d *daemon) closeHub() { d.hub.Close() }

func (d *daemon) hubRoutes() []route {
	return []route{
		{http.MethodGet, "/catalog", both, daemonToken, reply(d.hubCatalog)},
		{http.MethodPost, "/agents/:id/install", both, daemonToken, replyWith(http.StatusAccepted, d.installAgent)},
		{http.MethodPost, "/agents/:id/install-from-lock", hostOnly, daemonToken, replyWith(http.StatusAccepted, d.installAgentFromLock)},
		{http.MethodGet, "/agents/:id/install-status", both, daemonToken, reply(d.agentInstallStatus)},
		{http.MethodPost, "/agents/:id/rollback", hostOnly, daemonToken, reply(d.rollBackAgent)},
		{http.MethodDelete, "/agents/:id", both, daemonToken, reply(d.uninstallAgent)},
	}
}

func (d *daemon) hubCatalog(c *gin.Context) (hub.Catalog, error) {
	refresh, refreshErr := queryFlag(c, "refresh")
	installedOnly, installedErr := queryFlag(c, "installed_only")
	unsupervised, unsupervisedErr := queryFlag(c, "include_unsupervised")
	if err := cmp.Or(refreshErr, installedErr, unsupervisedErr); err != nil {
		return hub.Catalog{}, err
	}
	ctx, done := d.untilStop(c)
	defer done()
	return d.hub.Catalog(ctx, client.CatalogRequest{Refresh: refresh, InstalledOnly: installedOnly, IncludeUnsupervised: unsupervised})
}

// queryFlag reads a boolean in any of the spellings that GAIA's daemon takes.
func queryFlag(c *gin.Context, name string) (bool, error) {
	switch value := c.Query(name); strings.ToLower(value) {
	case "true", "t", "yes", "y", "on", "1":
		return true, nil
	case "false", "f", "no", "n", "off", "0", "":
		return false, nil
	default:
		return false, fault.New(http.StatusUnprocessableEntity, "%s must be true or false, found %.40q", name, value)
	}
}

func (d *daemon) installAgent(c *gin.Context) (client.HubChange, error) {
	body, err := decodeLeniently[struct {
		Version string          `json:"version"`
		Trusted json.RawMessage `json:"trusted"` // any value but true is a no
	}](c)
	if err != nil {
		return client.HubChange{}, err
	}
	ctx, done := d.untilStop(c)
	defer done()
	return d.hub.Install(ctx, param(c, "id"), client.InstallRequest{Version: body.Version, Trusted: string(body.Trusted) == "true"})
}

func (d *daemon) installAgentFromLock(c *gin.Context) (client.HubChange, error) {
	request, err := decode[client.LockInstallRequest](c)
	if err != nil {
		return client.HubChange{}, err
	}
	return d.hub.InstallFromLock(param(c, "id"), request)
}

func (d *daemon) agentInstallStatus(c *gin.Context) (client.InstallStatus, error) {
	return d.hub.Status(param(c, "id"))
}

func (d *daemon) rollBackAgent(c *gin.Context) (client.HubChange, error) {
	return d.hub.Rollback(param(c, "id"))
}

func (d *daemon) uninstallAgent(c *gin.Context) (client.HubChange, error) {
	return d.hub.Uninstall(param(c, "id"))
}
