package daemon

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"gaiad/client"
	"gaiad/daemon/gateway"
	"gaiad/daemon/internal/overview"
	"gaiad/relay"
)

// runAPI serves the runs of the two parts that the overview lists.
type runAPI struct {
	overview *overview.Reporter
	gateway  *gateway.Gateway
	relay    *relay.Relay
}

func (a runAPI) routes() []route {
	return []route{
		{http.MethodGet, "/runs", hostOnly, daemonToken, reply(a.list)},
		{http.MethodPost, "/runs/:id/cancel", hostOnly, daemonToken, reply(a.cancel)},
	}
}

func (a runAPI) list(*gin.Context) (client.Runs, error) {
	return client.Runs{Runs: a.overview.Runs()}, nil
}

func (a runAPI) cancel(c *gin.Context) (client.Run, error) {
	if run, found := a.gateway.Broker.Cancel(param(c, "id")); found {
		return run, nil
	}
	if run, found, err := a.gateway.Cancel(c.Request.Context(), param(c, "id")); found {
		return run, err
	}
	return a.relay.Cancel(c.Request.Context(), param(c, "id"))
}
