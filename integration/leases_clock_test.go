package integration

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

// loggedAt waits for a line of the daemon's log, and returns its time.
func (s *scratch) loggedAt(t *testing.T, text string) (at time.Time) {
	t.Helper()
	testkit.Eventually(t, "the log has "+text, func() bool {
		for line := range strings.Lines(s.log()) {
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
	if testing.Short() {
		t.Skip("it takes two minutes")
	}
	withTimeout := func(minutes string) (*scratch, *lemond) {
		s, server := runningLemonade(t, script.Behaviour{})
		server.load("tiny-a")
		testkit.WriteFile(t, s.paths.Config, `{"lemonade_idle_timeout_minutes":`+minutes+`}`)
		return s, server
	}
	began := time.Now().Truncate(time.Millisecond)
	forgotten, _ := withTimeout("1")
	forgotten.takeLease("app", os.Getpid())
	lapse := time.After(2 * time.Minute)
	idle, _ := withTimeout("1")
	never, _ := withTimeout("0")
	working, server := withTimeout("1")
	endpoint := server.hold(script.Answer).endpoint()
	answer, err := endpoint.Open(context.Background(), "POST", "/chat/completions", map[string]any{"model": "tiny-a", "messages": []int{}, "stream": true})
	testkit.Check(t, err)
	t.Cleanup(func() { _ = answer.Body.Close() })

	postponed, server := withTimeout("15")
	id := postponed.takeLease("app", os.Getpid())
	server.beginAnswer()
	postponed.releaseLease(id)
	testkit.Eventually(t, "the answer is seen", func() bool { return len(postponed.lemonadeStatus().Use.HeldBy) > 0 })
	answerEnded := time.Now()
	server.letGo()

	used, server := withTimeout("1")
	direct, lastRequest := server.endpoint(), make(chan time.Time, 1)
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
		notBefore("the idle stop", idle.loggedAt(t, stopped), began.Add(time.Minute))
		notBefore("the stop after a request without a lease", used.loggedAt(t, stopped), (<-lastRequest).Add(time.Minute))
		notBefore("the postponed unload", postponed.loggedAt(t, "unloaded tiny-a"), answerEnded.Add(time.Minute))
		notBefore("the lapse", forgotten.loggedAt(t, "not renewed"), began.Add(2*time.Minute))
		notBefore("the unload after the lapse", forgotten.loggedAt(t, "unloaded tiny-a"), began.Add(2*time.Minute))
		for what, s := range map[string]*scratch{"with no timeout": never, "in the middle of an answer": working} {
			testkit.Equal(t, "models "+what, len(s.lemonadeStatus().Embedded.Models), 1)
		}
		idle.ensureLemonade().want(200).wantFields("started", "true")
	})
}
