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

type hubAPI struct{ hub *hub.Installer }

func (a hubAPI) routes() []route {
	return []route{
		{http.MethodGet, "/catalog", both, daemonToken, reply(a.hubCatalog)},
		{http.MethodPost, "/agents/:id/install", both, daemonToken, replyWith(http.StatusAccepted, a.installAgent)},
		{
			http.MethodPost, "/agents/:id/install-from-lock", hostOnly, daemonToken,
			replyWith(http.StatusAccepted, taking(decode, a.installAgentFromLock)),
		},
		{http.MethodGet, "/agents/:id/install-status", both, daemonToken, reply(withParam("id", a.hub.Status))},
		{http.MethodPost, "/agents/:id/rollback", hostOnly, daemonToken, reply(withParam("id", a.hub.Rollback))},
		{http.MethodDelete, "/agents/:id", both, daemonToken, reply(a.uninstallAgent)},
	}
}

func (a hubAPI) hubCatalog(c *gin.Context) (hub.Catalog, error) {
	refresh, refreshErr := queryFlag(c, "refresh")
	installedOnly, installedErr := queryFlag(c, "installed_only")
	unsupervised, unsupervisedErr := queryFlag(c, "include_unsupervised")
	if err := cmp.Or(refreshErr, installedErr, unsupervisedErr); err != nil {
		return hub.Catalog{}, err
	}
	request := client.CatalogRequest{Refresh: refresh, InstalledOnly: installedOnly, IncludeUnsupervised: unsupervised}
	return a.hub.Catalog(c.Request.Context(), request)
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

func (a hubAPI) installAgent(c *gin.Context) (client.HubChange, error) {
	body, err := decodeLeniently[struct {
		Version string          `json:"version"`
		Trusted json.RawMessage `json:"trusted"` // any value but true is a no
	}](c)
	if err != nil {
		return client.HubChange{}, err
	}
	request := client.InstallRequest{Version: body.Version, Trusted: string(body.Trusted) == "true"}
	return a.hub.Install(c.Request.Context(), param(c, "id"), request)
}

func (a hubAPI) installAgentFromLock(c *gin.Context, request client.LockInstallRequest) (client.HubChange, error) {
	return a.hub.InstallFromLock(param(c, "id"), request)
}

func (a hubAPI) uninstallAgent(c *gin.Context) (client.HubChange, error) {
	purge, err := queryFlag(c, "purge")
	if err != nil {
		return client.HubChange{}, err
	}
	return a.hub.Uninstall(param(c, "id"), purge)
}
