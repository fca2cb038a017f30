package leases

import (
	"context"
	"time"

	"gaiad/internal/plain"
)

// outcome is what one look at the server did to its models.
type outcome struct {
	unloaded bool
	err      error
}

// Run applies the rules until ctx ends, after which no lease can be added.
func (r *Registry) Run(ctx context.Context) {
	defer r.close()
	for ctx.Err() == nil {
		var releases []chan<- outcome
		r.with(func(*rules) { releases, r.releases = r.releases, nil })
		result := r.enforce(ctx)
		for _, release := range releases {
			release <- result
		}
		var next time.Time
		r.with(func(state *rules) { next = state.nextCheck() })
		select {
		case <-time.After(time.Until(next)):
		case <-r.wake:
		case <-ctx.Done():
		}
	}
}

func (r *Registry) close() {
	r.with(func(state *rules) {
		r.closed = true
		for _, l := range state.leases {
			if l.unwatch != nil {
				l.unwatch()
			}
		}
	})
	r.watchers.Wait()
}

func (r *Registry) enforce(ctx context.Context) outcome {
	wanted, timeout := r.evaluate(ctx)
	switch wanted {
	case unload:
		_, err := r.host.Unload(ctx, "the last app closed")
		r.with(func(state *rules) { state.done(unload, err == nil) })
		return outcome{unloaded: err == nil, err: err}
	case stop:
		stopped, err := r.host.StopIf(ctx, "nothing used it for "+plain.Duration(timeout), func() bool {
			again, _ := r.evaluate(ctx)
			return again == stop
		})
		r.with(func(state *rules) { state.done(stop, stopped) })
		if err != nil && ctx.Err() == nil {
			r.events.Warn("lemonade.failed", "", "the idle stop failed: %v", err)
		}
	}
	return outcome{}
}

// evaluate gathers the facts and asks the rules. The server is not asked while it is held in any case.
func (r *Registry) evaluate(ctx context.Context) (wanted action, timeout time.Duration) {
	timeout = r.refresh()
	held := false
	r.with(func(state *rules) { held = state.held() })
	if held {
		return wait, timeout
	}
	reading := r.host.Activity(ctx)
	busy := r.host.Busy() // the reading may have taken seconds
	r.with(func(state *rules) {
		state.setBusy(busy)
		if ctx.Err() == nil {
			state.observe(reading)
			wanted = state.decide()
		}
	})
	return wanted, timeout
}

// refresh tells the rules the facts that cost nothing to learn. A bad config turns the idle stop off.
func (r *Registry) refresh() time.Duration {
	timeout, err := r.host.IdleTimeout()
	if err != nil {
		timeout = 0
	}
	busy := r.host.Busy()
	r.with(func(state *rules) {
		if err != nil && r.timeoutError == nil {
			r.logLocked(r.events.Warn, "lemonade.config", "", "Lemonade will not be stopped when idle: %v", err)
		}
		state.timeout, r.timeoutError = timeout, err
		state.setBusy(busy)
	})
	return timeout
}
