//go:build long

package long

import (
	"testing"

	"gaiad/integration/internal/harness"
	"gaiad/internal/loopback"
	"gaiad/internal/proc"
	"gaiad/internal/testkit"
)

func TestAFrozenLemonadeIsReplacedAndItsCallerServed(t *testing.T) {
	s, server, app := harness.OpenAIHome(t)
	app.Chat().Want(200)
	frozen := server.State().PID
	harness.Freeze(t, proc.Identify(frozen))
	response, err := loopback.Client.Do(app.ChatRequest("tiny-a", false))
	testkit.Check(t, err)
	testkit.Contains(t, harness.RestOf(t, response), "Hello")
	s.AwaitLog("answered nothing for 30s")
	testkit.Equal(t, "it is the same process", server.State().PID == frozen, false)
}

func TestALeaseThatIsNeverReleasedMakesWayAfterHalfAMinute(t *testing.T) {
	s, _, app := harness.OpenAIHome(t)
	s.TakeSlot(`{"model":"tiny-a"}`)
	response, err := loopback.Client.Do(app.ChatRequest("tiny-b", false))
	testkit.Check(t, err)
	testkit.Contains(t, harness.RestOf(t, response), "Hello")
	s.AwaitLog("its model did nothing for 30s")
}
