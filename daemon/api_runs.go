package daemon

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"gaiad/client"
	"gaiad/daemon/internal/overview"
)

// runAPI serves the runs of the two parts that the overview lists.
type runAPI struct{ overview *overview.Reporter }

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
	if run, found, err := a.overview.Port.Handler.Cancel(c.Request.Context(), param(c, "id")); found {
		return run, err
	}
	return a.overview.Relay.Cancel(c.Request.Context(), param(c, "id"))
}
