package daemon

import (
	"os"
	"slices"
	"time"

	"gaiad/client"
	"gaiad/internal/clock"
	"gaiad/internal/settings"
)

// busy reports whether a request to an agent or a model is open, or the slot is held or awaited. It never waits.
func (d *daemon) busy() bool { return d.broker.Busy() || d.relay.Busy() || d.gateway.Busy() }

// usesModelServer leaves out the requests that are with an added server.
func (d *daemon) usesModelServer() bool {
	return d.broker.Busy() || d.relay.Busy() || d.gateway.UsesMain()
}

// workEnded is called by a part that has become idle.
func (d *daemon) workEnded() {
	d.used.Store(true)
	d.models.LookSoon()
	if !d.usesModelServer() {
		d.leases.IdleAgain()
	}
}

// requestsEnded lets Lemonade's idle time run on through the use of an added server.
func (d *daemon) requestsEnded(usedMain bool) {
	d.used.Store(true)
	if usedMain {
		d.workEnded()
	}
}

// wanted reports whether anything counts on the daemon while it has no work.
func (d *daemon) wanted() bool {
	return d.leases.Count() > 0 || d.scheduler.Clock().PendingJobs > 0 || d.port.Listening() || d.setup.Busy() || d.broker.DeferredTurns() > 0
}

// mayReplaceLemonade ignores apps, which stay open for days. A command may be in a download, which Lemonade does not report.
func (d *daemon) mayReplaceLemonade() bool {
	return !d.busy() && !slices.ContainsFunc(d.leases.List().Clients, func(lease client.Registrant) bool {
		return lease.Kind == client.KindCLI && !lease.Agent && lease.PIDs[0] != os.Getpid()
	})
}

func (d *daemon) idleTimeout() (time.Duration, error) {
	config, err := settings.LoadConfig(d.paths.Config)
	return clock.Duration(60 * float64(config.IdleTimeoutMinutes)), err
}
