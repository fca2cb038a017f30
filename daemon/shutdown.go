package daemon

import (
	"context"
	"sync/atomic"
	"time"

	"gaiad/internal/clock"
	"gaiad/internal/plain"
)

// stopRequest is a reason for the daemon to exit, and the way to do it.
type stopRequest struct {
	reason       string
	drain        time.Duration // how long work in flight may go on
	keepLemonade bool          // another daemon takes it over
	resume       bool          // and brings back the agents that run now
}

var signalled = stopRequest{reason: "it received a signal"}

// shutdown carries requests to stop from any part to Run.
type shutdown struct {
	requests chan stopRequest
	draining atomic.Bool
}

func newShutdown() *shutdown { return &shutdown{requests: make(chan stopRequest, 4)} }

// request never waits. A later one can cut a drain short, or turn a restart into a stop.
func (s *shutdown) request(request stopRequest) {
	select {
	case s.requests <- request:
	default:
	}
}

// awaitShutdown returns once the daemon should stop: there is a reason to, and any drain is over.
func (d *daemon) awaitShutdown(ctx context.Context) stopRequest {
	select {
	case request := <-d.shutdown.requests:
		if request.drain > 0 {
			return d.drain(ctx, request)
		}
		return request
	case <-ctx.Done():
		return signalled
	}
}

func (d *daemon) drain(ctx context.Context, request stopRequest) stopRequest {
	d.shutdown.draining.Store(true)
	d.events.Info("daemon.draining", "", "gaiad is restarting, and gives work in flight %s to finish", plain.Duration(request.drain))
	d.relay.Drain()
	d.gateway.Drain()
	for waited := range clock.Poll(ctx, 10*time.Millisecond) {
		select {
		case next := <-d.shutdown.requests:
			if next.drain == 0 {
				return next
			}
		default:
		}
		// A relayed run may need the slot again for its next step, so the broker drains second.
		if !d.relay.Busy() && !d.gateway.Busy() {
			d.broker.Drain()
		}
		if !d.busy() || waited >= request.drain {
			return request
		}
	}
	return signalled
}
