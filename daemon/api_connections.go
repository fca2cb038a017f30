package daemon

import (
	"context"

	"gaiad/sidecars"
)

// openConnections builds d.connections. An error keeps the daemon from starting.
func (d *daemon) openConnections() error { return nil }

// startConnections begins the renewal of tokens.
func (d *daemon) startConnections() {}

// forwardTokens is called for each new sidecar, before its ensure answers.
func (d *daemon) forwardTokens(ctx context.Context, sidecar sidecars.Sidecar) {}

func (d *daemon) connectionRoutes() []route { return nil }
