package relay

import (
	"maps"
	"slices"
	"strconv"

	"gaiad/internal/metrics"
)

const (
	maxAgentMetrics = 64
	// otherAgents labels the requests that reached no sidecar, and the agents beyond maxAgentMetrics.
	// No agent can have this id.
	otherAgents = "(other)"
)

// agentMetrics is one agent's figures. It outlives the agent's processes, and is guarded by Relay.mu.
type agentMetrics struct {
	byClass    [6]uint64 // by the first digit of the status
	firstEvent metrics.Histogram
}

func (r *Relay) metricsLocked(agent string) *agentMetrics {
	if r.metricsByAgent[agent] == nil && len(r.metricsByAgent) > maxAgentMetrics {
		agent = otherAgents
	}
	if r.metricsByAgent[agent] == nil {
		r.metricsByAgent[agent] = &agentMetrics{}
	}
	return r.metricsByAgent[agent]
}

func (r *Relay) countLocked(x *exchange) {
	agent := x.agent
	if x.peer == nil && r.metricsByAgent[agent] == nil {
		agent = otherAgents // the name may be made up
	}
	r.metricsLocked(agent).byClass[min(x.status/100, 5)]++
}

// Measure adds the relay's metrics to a page.
func (r *Relay) Measure(page *metrics.Page) {
	metricsByAgent := map[string]agentMetrics{otherAgents: {}}
	r.mu.Lock()
	for agent, t := range r.metricsByAgent {
		metricsByAgent[agent] = *t
	}
	r.mu.Unlock()
	agents := slices.Sorted(maps.Keys(metricsByAgent))

	page.Gauge("relay_open_requests", "Relayed requests that are open.").Value(float64(r.requests.Open()))
	page.Gauge("relay_open_streams", "Relayed event streams that are open.").Value(float64(r.Streams()))
	requests := page.Counter("relay_requests_total", "Relayed requests that have ended, by the class of their status.")
	for _, agent := range agents {
		for class := 2; class <= 5; class++ {
			requests.Value(float64(metricsByAgent[agent].byClass[class]), "agent", agent, "status", strconv.Itoa(class)+"xx")
		}
	}
	firstEvents := page.Histogram("relay_first_event_seconds", "Time from a query's arrival to the first event of its reply.")
	for _, agent := range agents {
		firstEvents.Distribution(metricsByAgent[agent].firstEvent, "agent", agent)
	}
}
