package daemon

import (
	"context"
	"net/http"

	"github.com/gin-gonic/gin"

	"gaiad/client"
	"gaiad/relay"
	"gaiad/sidecars"
)

func (d *daemon) agentRoutes() []route {
	return []route{
		{http.MethodGet, "/agents", both, daemonToken, reply(d.listAgents)},
		{http.MethodPost, "/agents/:id/ensure", both, daemonToken, reply(d.ensureAgent)},
		{http.MethodPost, "/agents/:id/stop", both, daemonToken, reply(d.stopAgent)},
		{http.MethodPost, "/agents/:id/verify", hostOnly, daemonToken, reply(d.verifyAgent)},
	}
}

func (d *daemon) listAgents(*gin.Context) (client.Agents, error) { return d.agents.List(), nil }

func (d *daemon) ensureAgent(c *gin.Context) (client.RunningAgent, error) {
	request, err := decodeLeniently[client.EnsureRequest](c)
	if err != nil {
		return client.RunningAgent{}, err
	}
	d.used.Store(true)
	return d.agents.Ensure(c.Request.Context(), param(c, "id"), request)
}

func (d *daemon) stopAgent(c *gin.Context) (client.StoppedAgent, error) {
	id := param(c, "id")
	return client.StoppedAgent{ID: id, State: "stopped"}, d.agents.Stop(id, "a client asked for it")
}

// relayAgents is the supervisor as the relay sees it.
type relayAgents struct{ *sidecars.Supervisor }

func (a relayAgents) Route(ctx context.Context, id string, refusedPort int) (relay.Target, error) {
	sidecar, err := a.Supervisor.Route(ctx, id, refusedPort)
	return relay.Target{Port: sidecar.Port, Token: sidecar.Token, LogDir: sidecar.LogDir}, err
}
