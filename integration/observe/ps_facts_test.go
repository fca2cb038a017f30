package observe

import (
	"fmt"
	"testing"

	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

func TestPsNamesEachAsk(t *testing.T) {
	t.Parallel()
	s, server := harness.RunningLemonade(t, script.Behaviour{Hold: []script.Step{script.Answer}})
	var names []string
	for range 3 {
		ask := s.Command("ask", "hello")
		s.Begin(ask)
		names = append(names, fmt.Sprintf(`gaiad ask \(pid %d\)`, ask.Process.Pid))
	}
	testkit.Eventually(t, "all three want the model", func() bool {
		queue := s.SlotQueue()
		return len(queue.Holders)+len(queue.Waiting) == 3
	})
	screen := s.Must("ps")
	for _, name := range names {
		wantRows(t, screen, `(holding|waiting \d) `+name+` tiny-a .*`, `\w{8} assistant for `+name+` .*`)
	}
	server.LetGo()
}
