package relay

import "context"

// hold makes an agent's new requests wait, while its sidecar is replaced.
type hold struct {
	everything bool // not only queries; guarded by Relay.mu
	released   chan struct{}
}

// Hold makes new requests for an agent wait until release is called. It returns once those in
// flight have ended, or ctx has. Only one hold on an agent may exist at a time.
func (r *Relay) Hold(ctx context.Context, agent string) (release func()) {
	h := &hold{released: make(chan struct{})}
	// Queries first: a run in flight may need another request, such as an answer, in order to end.
	for _, everything := range []bool{false, true} {
		for _, x := range r.applyHold(agent, h, everything) {
			select {
			case <-x.ctx.Done():
			case <-ctx.Done():
			}
		}
	}
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.holds[agent] == h {
			delete(r.holds, agent)
			close(h.released)
		}
	}
}

// applyHold puts the hold in force, and returns the requests that it came too late for.
func (r *Relay) applyHold(agent string, h *hold, everything bool) (inFlight []*exchange) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.holds[agent], h.everything = h, everything
	for x := range r.exchanges {
		if x.agent == agent && x.heldBy != h && h.stops(x) {
			inFlight = append(inFlight, x)
		}
	}
	return inFlight
}

func (h *hold) stops(x *exchange) bool { return h != nil && (h.everything || x.isQuery) }

func (x *exchange) awaitRelease() {
	if x.heldBy != nil {
		select {
		case <-x.heldBy.released:
		case <-x.ctx.Done():
		}
	}
}
