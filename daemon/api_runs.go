package daemon

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"gaiad/client"
	"gaiad/relay"
)

type runAPI struct{ relay *relay.Relay }

func (a runAPI) routes() []route {
	return []route{
		{http.MethodGet, "/runs", hostOnly, daemonToken, reply(a.list)},
		{http.MethodPost, "/runs/:id/cancel", hostOnly, daemonToken, reply(a.cancel)},
	}
}

func (a runAPI) list(*gin.Context) (client.Runs, error) {
	return client.Runs{Runs: a.relay.Runs()}, nil
}

func (a runAPI) cancel(c *gin.Context) (client.Run, error) {
	return a.relay.Cancel(c.Request.Context(), param(c, "id"))
}
