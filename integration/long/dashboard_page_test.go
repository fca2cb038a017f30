//go:build long

package long

import (
	"os"
	"testing"

	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

// The idle stop takes a real minute, so it is set going before the parallel tests, and read among them.
func TestWatchingKeepsNothingAlive(t *testing.T) {
	s, server := harness.RunningLemonade(t, script.Behaviour{})
	page := s.Browse(s.DashboardLink())
	watcher := s.Begin(s.Command("ps", "--watch"))
	s.Begin(s.Command("events", "--follow"))
	lease := s.TakeLease("app", os.Getpid())
	model := s.Process(server.Load("tiny-a"))
	page.Shows("#lemonade", "tiny-a")
	page.Choose("#source", "lemonade")
	s.ReleaseLease(lease)
	page.Shows("#events", "unloaded tiny-a: the last app closed")
	testkit.Equal(t, "the model's process lives", model.Alive(), false)

	model, lemonade := s.Process(server.Load("tiny-b")), s.Process(server.State().PID)
	s.Must("config", "set", "lemonade_idle_timeout_minutes", "1")
	page.Shows("#lemonade", "tiny-b", "frees its memory in")
	t.Parallel()
	for range 3 {
		s.Metrics()
		if lemonade.EndsWithin(testkit.Patience) {
			break
		}
	}
	page.Shows("#events", "nothing used it for 1m")
	page.AwaitRefresh()
	page.Shows("#lemonade", "Stopped")
	watcher.AwaitOutput("stopped", 1)
	testkit.Equal(t, "Lemonade or its model lives", lemonade.Alive() || model.Alive(), false)
	testkit.Equal(t, "starts", server.Count(script.Started), 1)
}
