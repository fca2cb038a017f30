package daemon

import (
	"context"
	"time"

	"gaiad/client"
	"gaiad/internal/plain"
	"gaiad/internal/resume"
)

// ending is a reason for the daemon to exit, and the way to do it.
type ending struct {
	reason       string
	drain        time.Duration // how long work in flight may go on
	keepLemonade bool          // another daemon takes it over
	resume       bool          // and brings back the agents that run now
}

// end asks the daemon to exit. A later call can cut a drain short, or turn a restart into a stop.
func (d *daemon) end(end ending) {
	select {
	case d.endings <- end:
	default:
	}
}

// awaitEnding returns once the daemon should stop: there is a reason to, and any drain is over.
func (d *daemon) awaitEnding(ctx context.Context) ending {
	signalled := ending{reason: "it received a signal"}
	var end ending
	select {
	case end = <-d.endings:
	case <-ctx.Done():
		return signalled
	}
	if end.drain == 0 {
		return end
	}

	d.restarting.Store(true)
	d.events.Info("daemon.draining", "", "gaiad is restarting, and gives work in flight %s to finish", plain.Duration(end.drain))
	d.relay.Drain()
	d.drainOpenAI()
	deadline := time.Now().Add(end.drain)
	for ticks := time.Tick(10 * time.Millisecond); time.Now().Before(deadline); {
		// A relayed run may need the slot again for its next step, so the broker drains second.
		if !d.relay.Busy() && !d.openAIBusy() {
			if d.broker.Drain(); !d.broker.Busy() {
				break
			}
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return signalled
		case next := <-d.endings:
			if next.drain == 0 {
				return next
			}
		}
	}
	return end
}

func (d *daemon) saveRunningAgents() {
	if err := resume.Save(d.paths, d.agents.Wanted()); err != nil {
		d.events.Warn("daemon.resume", "", "the agents will not come back by themselves: %v", err)
	}
}

func (d *daemon) resumeAgents() {
	modes, err := resume.Take(d.paths)
	if err != nil {
		d.events.Warn("daemon.resume", "", "cannot tell which agents were running: %v", err)
	}
	for id, mode := range modes {
		if err := d.agents.Begin(id, client.EnsureRequest{Mode: mode}); err != nil {
			d.events.Warn("agent.failed", id, "%s did not come back after the restart: %v", id, err)
		}
	}
}
