//go:build long

package long

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

// loggedAt waits for a line of the daemon's log, and returns its time.
func loggedAt(s *harness.Scratch, t *testing.T, text string) (at time.Time) {
	t.Helper()
	testkit.Eventually(t, "the log has "+text, func() bool {
		for line := range strings.Lines(s.Log()) {
			if strings.Contains(line, text) {
				at, _ = time.Parse(time.RFC3339, strings.Fields(line)[0])
			}
		}
		return !at.IsZero()
	})
	return at
}

// The clocks take two real minutes, so they are all set going at once, and read after the other tests have run.
func TestLeaseClocksInRealTime(t *testing.T) {
	withTimeout := func(minutes string) (*harness.Scratch, *harness.Lemond) {
		s, server := harness.RunningLemonade(t, script.Behaviour{})
		server.Load("tiny-a")
		testkit.WriteFile(t, s.Paths.Config, `{"lemonade_idle_timeout_minutes":`+minutes+`}`)
		return s, server
	}
	began := time.Now().Truncate(time.Millisecond)
	forgotten, _ := withTimeout("1")
	forgotten.TakeLease("app", os.Getpid())
	lapse := time.After(2 * time.Minute)
	idle, _ := withTimeout("1")
	never, _ := withTimeout("0")
	working, server := withTimeout("1")
	endpoint := server.Hold(script.Answer).Endpoint()
	answer, err := endpoint.Open(context.Background(), "POST", "/chat/completions", map[string]any{"model": "tiny-a", "messages": []int{}, "stream": true})
	testkit.Check(t, err)
	t.Cleanup(func() { _ = answer.Body.Close() })

	postponed, server := withTimeout("15")
	id := postponed.TakeLease("app", os.Getpid())
	server.BeginAnswer()
	postponed.ReleaseLease(id)
	testkit.Eventually(t, "the answer is seen", func() bool { return len(postponed.LemonadeStatus().Use.HeldBy) > 0 })
	answerEnded := time.Now()
	server.LetGo()

	polled, _ := withTimeout("1")
	frontEnd, polls := polled.EnableOpenAI(), make(chan []int, 1)
	go func() {
		var statuses []int
		for range 18 { // well past the timeout
			for _, path := range []string{"/v1/models", "/api/tags", "/api/ps"} {
				statuses = append(statuses, frontEnd.Attempt(harness.NewRequest(t, "GET", frontEnd.URL+path, frontEnd.Key, "")).Status)
			}
			time.Sleep(5 * time.Second)
		}
		polls <- statuses
	}()

	used, server := withTimeout("1")
	direct, lastRequest := server.Endpoint(), make(chan time.Time, 1)
	time.AfterFunc(20*time.Second, func() {
		now := time.Now()
		_ = direct.Call(context.Background(), "POST", "/chat/completions", map[string]any{"model": "tiny-a", "messages": []int{}}, nil)
		lastRequest <- now
	})

	t.Parallel()
	t.Run("afterwards", func(t *testing.T) {
		t.Parallel() // which puts it at the back of the queue
		<-lapse
		notBefore := func(what string, at, earliest time.Time) {
			if at.Before(earliest.Truncate(time.Millisecond)) {
				t.Errorf("%s came %s early", what, earliest.Sub(at))
			}
		}
		const stopped = "nothing used it for 1m"
		notBefore("the idle stop", loggedAt(idle, t, stopped), began.Add(time.Minute))
		notBefore("the stop after a request without a lease", loggedAt(used, t, stopped), (<-lastRequest).Add(time.Minute))
		notBefore("the postponed unload", loggedAt(postponed, t, "unloaded tiny-a"), answerEnded.Add(time.Minute))
		notBefore("the lapse", loggedAt(forgotten, t, "not renewed"), began.Add(2*time.Minute))
		notBefore("the unload after the lapse", loggedAt(forgotten, t, "unloaded tiny-a"), began.Add(2*time.Minute))
		for what, s := range map[string]*harness.Scratch{"with no timeout": never, "in the middle of an answer": working} {
			testkit.Equal(t, "models "+what, len(s.LemonadeStatus().Embedded.Models), 1)
		}
		testkit.Equal(t, "the statuses of the listings", fmt.Sprint(slices.Compact(<-polls)), "[200]")
		polled.AwaitLog(stopped)
		testkit.Equal(t, "starts while an app polled", polled.Lemond().Count(script.Started), 1)
		idle.EnsureLemonade().Want(200).WantFields("started", "true")
	})
}
