package daemon

import (
	"net/http"
	"sync/atomic"

	"github.com/gin-gonic/gin"

	"gaiad/client"
	"gaiad/sidecars"
)

type agentAPI struct {
	agents   *sidecars.Supervisor
	used     *atomic.Bool // see daemon.used
	verifier agentVerifier
}

func (a agentAPI) routes() []route {
	return []route{
		{http.MethodGet, "/agents", both, daemonToken, show(a.agents.List)},
		{http.MethodPost, "/agents/:id/ensure", both, daemonToken, reply(taking(decodeLeniently, a.ensureAgent))},
		{http.MethodPost, "/agents/:id/stop", both, daemonToken, reply(a.stopAgent)},
		{http.MethodPost, "/agents/:id/verify", hostOnly, daemonToken, reply(a.verifyAgent)},
	}
}

func (a agentAPI) ensureAgent(c *gin.Context, request client.EnsureRequest) (client.RunningAgent, error) {
	a.used.Store(true)
	return a.agents.Ensure(c.Request.Context(), param(c, "id"), request)
}

func (a agentAPI) stopAgent(c *gin.Context) (client.StoppedAgent, error) {
	id := param(c, "id")
	err := a.agents.Stop(id, "a client asked for it")
	return client.StoppedAgent{ID: id, State: "stopped"}, err
}

func (a agentAPI) verifyAgent(c *gin.Context) (client.Verified, error) {
	return a.verifier.verify(c.Request.Context(), param(c, "id"))
}
