//go:build long

package long

import (
	"testing"
	"time"

	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

func TestModelsUnloadAndComeBackInRealTime(t *testing.T) {
	t.Parallel()
	embedder := script.Model{ID: "embed", Labels: []string{"embeddings"}, Downloaded: true}
	s, server := harness.RunningLemonade(t, script.Behaviour{Models: append(script.DefaultModels(), embedder)})
	s.Must("models", "set", "embed", "--idle", "1m")
	s.Must("models", "load", "tiny-a", "--keep")
	used := time.Now().Truncate(time.Millisecond)
	server.Load("embed")
	server.Load("tiny-b")

	time.Sleep(75 * time.Second)
	for _, line := range []string{"unloaded embed: nothing used it for 1m", "loaded tiny-a: it is kept"} {
		if after := loggedAt(s, t, line).Sub(used); after < time.Minute {
			t.Errorf("%q came after %s", line, after)
		}
	}
	loaded := server.Loaded()
	testkit.Equal(t, "only the kept model is loaded", len(loaded) == 1 && loaded["tiny-a"] != 0, true)
}
