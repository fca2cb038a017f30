package daemon

import (
	"context"
	"os"
	"slices"
	"sync"
	"time"

	"gaiad/client"
	"gaiad/internal/clock"
	"gaiad/internal/home"
	"gaiad/internal/settings"
	"gaiad/leases"
	"gaiad/relay"
	"gaiad/sidecars"
)

// supervised is the supervisor as the relay and the token forwarder see it.
type supervised struct{ *sidecars.Supervisor }

func (s supervised) Route(ctx context.Context, id string, refusedPort int) (relay.Target, error) {
	sidecar, err := s.Supervisor.Route(ctx, id, refusedPort)
	return relay.Target{Port: sidecar.Port, Token: sidecar.Token, LogDir: sidecar.LogDir}, err
}

func (s supervised) alive(sidecar sidecars.Sidecar) bool {
	_, alive := s.OwnerOfToken(sidecar.Token)
	return alive
}

func idleTimeout(paths home.Paths) func() (time.Duration, error) {
	return func() (time.Duration, error) {
		config, err := settings.LoadConfig(paths.Config)
		return clock.Duration(60 * float64(config.IdleTimeoutMinutes)), err
	}
}

// commandHoldsLease ignores apps, which stay open for days. A command may be in a download, which Lemonade does not report.
func commandHoldsLease(registry *leases.Registry) bool {
	return slices.ContainsFunc(registry.List().Clients, func(lease client.Registrant) bool {
		return lease.Kind == client.KindCLI && !lease.Agent && lease.PIDs[0] != os.Getpid()
	})
}

const deliveryWait = 5 * time.Second

// deliveries give new processes their secrets.
type deliveries struct{ running sync.WaitGroup }

// run returns after deliveryWait and lets give go on, since a locked credential store waits for
// a password for longer than GAIA's clients wait for an ensure.
func (d *deliveries) run(give func()) {
	done := make(chan struct{})
	d.running.Go(func() {
		defer close(done)
		give()
	})
	select {
	case <-done:
	case <-time.After(deliveryWait):
	}
}

func (d *deliveries) wait() { d.running.Wait() }
