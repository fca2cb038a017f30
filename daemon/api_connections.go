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

// openConnections builds d.connections. An error keeps the daemon from starting.
func (d *daemon) openConnections() (err error) {
	d.connections, err = connections.New(connections.Options{
		Paths: d.paths, Events: d.events,
		Alive: func(sidecar sidecars.Sidecar) bool {
			_, alive := d.agents.OwnerOfToken(sidecar.Token)
			return alive
		},
	})
	return err
}

// startConnections begins the renewal of tokens.
func (d *daemon) startConnections() { d.background(d.connections.Run) }

// forwardTokens is called for each new sidecar, before its ensure answers.
func (d *daemon) forwardTokens(ctx context.Context, sidecar sidecars.Sidecar) {
	d.deliver(func() { d.connections.Welcome(ctx, sidecar) })
}

func (d *daemon) connectionRoutes() []route {
	return []route{
		{http.MethodPost, "/agents/:id/connections/forward", both, daemonToken, onSidecar(d, d.forwardAll)},
		{http.MethodPost, "/agents/:id/connections/:provider/forward", both, daemonToken, onSidecar(d, d.connections.Forward)},
		{http.MethodDelete, "/agents/:id/connections/:provider", both, daemonToken, onSidecar(d, d.connections.Withdraw)},
	}
}

func (d *daemon) forwardAll(ctx context.Context, sidecar sidecars.Sidecar, _ string) (client.ForwardedTokens, error) {
	return d.connections.ForwardAll(ctx, sidecar)
}

// onSidecar makes a handler of a call that needs the route's agent running and healthy.
func onSidecar[T any](d *daemon, act func(ctx context.Context, sidecar sidecars.Sidecar, provider string) (T, error)) gin.HandlerFunc {
	return reply(func(c *gin.Context) (result T, err error) {
		ctx, done := d.untilStop(c)
		defer done()
		sidecar, err := d.agents.Route(ctx, param(c, "id"), 0)
		if err != nil {
			return result, err
		}
		if err := loopback.Expect200(ctx, sidecarProbeLimit, http.MethodGet, loopback.URL(sidecar.Port)+"/health", ""); err != nil {
			d.agents.Suspect(sidecar.ID)
			return result, fault.New(http.StatusServiceUnavailable, "agent %q failed its health check: %w", sidecar.ID, err).
				Fix("try again; gaiad restarts it if it stays silent")
		}
		return act(ctx, sidecar, param(c, "provider"))
	})
}
