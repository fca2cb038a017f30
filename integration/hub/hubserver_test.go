package hub

import (
	"testing"

	"gaiad/integration/internal/harness"
	agentscript "gaiad/integration/standin/agent/script"
)

// runningFromHub is a home in which the flagship's version 1.0.0 is installed from a hub, and runs.
func runningFromHub(t testing.TB) (*harness.Scratch, *harness.AgentHub, *harness.Agent) {
	s := harness.NewScratch(t)
	h, gaia := s.Hub(), s.Agent("gaia")
	h.Publish("gaia", "1.0.0", agentscript.Behaviour{})
	s.Must("hub", "install", "gaia")
	gaia.Ensure()
	return s, h, gaia
}
