package daemon

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"gaiad/client"
)

// openObservation builds d.observation, before any other part.
func (d *daemon) openObservation() {}

type observation struct{}

func (d *daemon) observeRoutes() []route {
	return []route{
		{http.MethodGet, "/runs", hostOnly, daemonToken, reply(d.listRuns)},
		{http.MethodPost, "/runs/:id/cancel", hostOnly, daemonToken, reply(d.cancelRun)},
		{http.MethodGet, "/metrics", hostOnly, daemonToken, gin.WrapH(d.metricsHandler())},
	}
}

func (d *daemon) listRuns(*gin.Context) (client.Runs, error) {
	return client.Runs{Runs: d.relay.Runs()}, nil
}

func (d *daemon) cancelRun(c *gin.Context) (client.Run, error) {
	return d.relay.Cancel(c.Request.Context(), param(c, "id"))
}
