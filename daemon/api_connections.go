package daemon

import (
	"context"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/loopback"
	"gaiad/sidecars"
	"gaiad/sidecars/connections"
)

const sidecarProbeLimit = 2 * time.Second

type connectionAPI struct {
	agents      *sidecars.Supervisor
	connections *connections.Forwarder
}

func (a connectionAPI) routes() []route {
	return []route{
		{http.MethodPost, "/agents/:id/connections/forward", both, daemonToken, onSidecar(a.agents, a.forwardAll)},
		{http.MethodPost, "/agents/:id/connections/:provider/forward", both, daemonToken, onSidecar(a.agents, a.connections.Forward)},
		{http.MethodDelete, "/agents/:id/connections/:provider", both, daemonToken, onSidecar(a.agents, a.connections.Withdraw)},
	}
}

func (a connectionAPI) forwardAll(ctx context.Context, sidecar sidecars.Sidecar, _ string) (client.ForwardedTokens, error) {
	return a.connections.ForwardAll(ctx, sidecar)
}

// onSidecar makes a handler of a call that needs the route's agent running and healthy.
func onSidecar[T any](
	agents *sidecars.Supervisor, act func(ctx context.Context, sidecar sidecars.Sidecar, provider string) (T, error),
) gin.HandlerFunc {
	return reply(func(c *gin.Context) (result T, err error) {
		ctx := c.Request.Context()
		sidecar, err := agents.Route(ctx, param(c, "id"), 0)
		if err != nil {
			return result, err
		}
		if err := loopback.Expect200(ctx, sidecarProbeLimit, http.MethodGet, loopback.URL(sidecar.Port)+"/health", ""); err != nil {
			agents.Suspect(sidecar.ID)
			return result, fault.New(http.StatusServiceUnavailable, "agent %q failed its health check: %w", sidecar.ID, err).
				Fix("try again; gaiad restarts it if it stays silent")
		}
		return act(ctx, sidecar, param(c, "provider"))
	})
}
