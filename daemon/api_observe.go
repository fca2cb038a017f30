package daemon

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"gaiad/client"
)

// observation is who may use the dashboard.
type observation struct{ links, sessions *passes }

// openObservation builds d.observation, before any other part.
func (d *daemon) openObservation() {
	d.observation = observation{links: &passes{life: linkLife}, sessions: &passes{life: sessionLife}}
}

func (d *daemon) observeRoutes() []route {
	return append([]route{
		{http.MethodGet, "/ps", hostOnly, daemonToken, reply(d.overview)},
		{http.MethodGet, "/runs", hostOnly, daemonToken, reply(d.listRuns)},
		{http.MethodPost, "/runs/:id/cancel", hostOnly, daemonToken, reply(d.cancelRun)},
		{http.MethodGet, "/events", hostOnly, daemonToken, stream(d.streamEvents)},
		{http.MethodGet, "/metrics", hostOnly, daemonToken, gin.WrapH(d.metricsHandler())},
	}, d.dashboardRoutes()...)
}

func (d *daemon) listRuns(*gin.Context) (client.Runs, error) {
	return client.Runs{Runs: d.relay.Runs()}, nil
}

func (d *daemon) cancelRun(c *gin.Context) (client.Run, error) {
	return d.relay.Cancel(c.Request.Context(), param(c, "id"))
}
