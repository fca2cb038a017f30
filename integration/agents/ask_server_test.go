package agents

import (
	"testing"

	"gaiad/integration/internal/harness"
)

func TestAskRefusesADaemonThatUsesAnotherServerThanTheShell(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.InstallAgent("gaia")
	s.Start()
	s.Setenv("LEMONADE_BASE_URL=http://127.0.0.1:1/v1")
	for _, agent := range []string{"gaia", "assistant"} {
		s.Fails(1, []string{"ask", "--agent", agent, "hello"}, "started without this LEMONADE_BASE_URL", "gaiad restart")
	}
}
