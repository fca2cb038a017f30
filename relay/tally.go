package relay

import (
	"maps"
	"slices"
	"strconv"

	"gaiad/internal/metrics"
)

const (
	maxTallies = 64
	// otherAgents labels the requests that reached no sidecar, and the agents beyond maxTallies.
	// No agent can have this id.
	otherAgents = "(other)"
)

// tally is one agent's figures. It outlives the agent's processes, and is guarded by Relay.mu.
type tally struct {
	byClass    [6]uint64 // by the first digit of the status
	firstEvent metrics.Histogram
}

func (r *Relay) tallyLocked(agent string) *tally {
	if r.tallies[agent] == nil && len(r.tallies) > maxTallies {
		agent = otherAgents
	}
	if r.tallies[agent] == nil {
		r.tallies[agent] = &tally{}
	}
	return r.tallies[agent]
}

func (r *Relay) countLocked(x *exchange) {
	agent := x.agent
	if x.peer == nil && r.tallies[agent] == nil {
		agent = otherAgents // the name may be made up
	}
	r.tallyLocked(agent).byClass[min(x.status/100, 5)]++
}

// Measure adds the relay's metrics to a page.
func (r *Relay) Measure(page *metrics.Page) {
	tallies := map[string]tally{otherAgents: {}}
	r.mu.Lock()
	for agent, t := range r.tallies {
		tallies[agent] = *t
	}
	r.mu.Unlock()
	agents := slices.Sorted(maps.Keys(tallies))

	page.Gauge("relay_open_requests", "Relayed requests that are open.").Value(float64(r.requests.Open()))
	page.Gauge("relay_open_streams", "Relayed event streams that are open.").Value(float64(r.Streams()))
	requests := page.Counter("relay_requests_total", "Relayed requests that have ended, by the class of their status.")
	for _, agent := range agents {
		for class := 2; class <= 5; class++ {
			requests.Value(float64(tallies[agent].byClass[class]), "agent", agent, "status", strconv.Itoa(class)+"xx")
		}
	}
	firstEvents := page.Histogram("relay_first_event_seconds", "Time from a query's arrival to the first event of its reply.")
	for _, agent := range agents {
		firstEvents.Distribution(tallies[agent].firstEvent, "agent", agent)
	}
}
