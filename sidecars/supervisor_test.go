package sidecars

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"gaiad/client"
	"gaiad/internal/events"
	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/testkit"
)

// fixture is a supervisor whose processes are only channels, so that its timers can run at full length.
type fixture struct {
	*Supervisor
	t        *testing.T
	launches atomic.Int32
	exits    atomic.Int32
	broken   atomic.Bool // launches fail
	frozen   atomic.Bool // health checks fail
	crashes  chan struct{}
}

func withFixture(t *testing.T, test func(*fixture)) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t, crashes: make(chan struct{})}
		var err error
		f.Supervisor, err = New(Options{
			Paths: home.Paths{Host: dir, State: dir}, Events: events.NewJournal(io.Discard),
			OnReady: func(context.Context, Sidecar) {}, OnExit: func(string) { f.exits.Add(1) },
		})
		testkit.Check(t, err)
		f.launchFn = f.launch
		defer f.Close("the test is over")
		test(f)
	})
}

func (f *fixture) launch(context.Context, spec, string) (*process, error) {
	port := int(f.launches.Add(1))
	time.Sleep(time.Second)
	if f.broken.Load() {
		return nil, errors.New("broken")
	}
	return &process{
		port: port, token: "token", custodySecret: "secret", exited: f.crashes,
		exitReason: func() string { return "exit status 1" }, alive: func() bool { return true },
		healthy: func(context.Context) bool { return !f.frozen.Load() }, end: func() error { return nil },
	}, nil
}

func (f *fixture) start() {
	f.t.Helper()
	_, err := f.Ensure(f.t.Context(), "assistant", client.EnsureRequest{})
	testkit.Check(f.t, err)
	synctest.Wait()
}

// after lets time pass, and requires a condition then.
func (f *fixture) after(wait time.Duration, want client.Condition) {
	f.t.Helper()
	time.Sleep(wait)
	synctest.Wait()
	testkit.Equal(f.t, "the condition", f.List().Agents[0].Condition, want)
}

func TestACrashLoopBacksOffThenFailsUntilTheNextEnsure(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.start()
		for _, pause := range []time.Duration{500 * time.Millisecond, time.Second, 2 * time.Second, 4 * time.Second} {
			f.crashes <- struct{}{}
			f.after(pause-time.Millisecond, client.AgentRestarting)
			f.after(time.Millisecond, client.AgentStarting)
			f.after(time.Second, client.AgentRunning)
		}
		f.crashes <- struct{}{}
		f.after(24*time.Hour, client.AgentFailed)
		testkit.Contains(t, f.List().Agents[0].LastError, "exit status 1")
		_, err := f.Route(f.t.Context(), "assistant", 0)
		testkit.ErrorContains(t, err, "no running sidecar")
		f.start()
		f.after(0, client.AgentRunning)
	})
}

func TestAnAgentThatRunsForAMinuteIsAlwaysRestarted(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.start()
		for range 20 {
			f.after(time.Minute, client.AgentRunning)
			f.crashes <- struct{}{}
			f.after(1500*time.Millisecond, client.AgentRunning)
		}
		testkit.Equal(t, "restarts", f.List().Agents[0].Restarts, 20)
	})
}

func TestASilentAgentIsRestartedAfterTwoMinutesAndASlowOneIsNot(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.start()
		f.frozen.Store(true)
		f.Suspect("assistant")
		f.after(110*time.Second, client.AgentUnresponsive)
		f.frozen.Store(false)
		f.after(time.Hour, client.AgentRunning)
		testkit.Equal(t, "launches", f.launches.Load(), 1)

		f.frozen.Store(true)
		f.Suspect("assistant")
		f.after(2*time.Minute-time.Millisecond, client.AgentUnresponsive)
		f.after(time.Millisecond, client.AgentRestarting)
		f.after(2*time.Second, client.AgentRunning)
	})
}

func TestAStoppedAgentStaysStopped(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.start()
		f.crashes <- struct{}{}
		f.after(0, client.AgentRestarting)
		testkit.Equal(t, "its slot was freed", f.exits.Load() > 0, true)
		testkit.Check(t, f.Stop("assistant", "asked"))
		_, err := f.Route(f.t.Context(), "assistant", 0)
		testkit.Equal(t, "a relayed request", fault.Status(err), http.StatusServiceUnavailable)
		f.after(24*time.Hour, client.AgentStopped)
		testkit.Equal(t, "launches", f.launches.Load(), 1)
	})
}

func TestARelayedRequestCutsThePauseShortOnce(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.start()
		f.crashes <- struct{}{}
		began := time.Now()
		sidecar, err := f.Route(f.t.Context(), "assistant", 1)
		testkit.Check(t, err)
		testkit.Equal(t, "the new spawn", sidecar.Port, 2)
		testkit.Equal(t, "the wait", time.Since(began), time.Second)

		f.broken.Store(true)
		f.crashes <- struct{}{}
		_, err = f.Route(f.t.Context(), "assistant", 2)
		testkit.ErrorContains(t, err, "sidecar for agent", "did not answer")
		testkit.Equal(t, "launches", f.launches.Load(), 3)
	})
}

func TestCallersShareOneFailedStart(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.broken.Store(true)
		var callers sync.WaitGroup
		for range 20 {
			callers.Go(func() {
				_, err := f.Ensure(f.t.Context(), "assistant", client.EnsureRequest{})
				testkit.Equal(t, "status", fault.Status(err), http.StatusBadGateway)
			})
		}
		callers.Wait()
		f.after(time.Hour, client.AgentFailed)
		testkit.Equal(t, "launches", f.launches.Load(), 1)
	})
}

func TestASilentAgentIsNotRestartedWhileAClientAwaitsItsReply(t *testing.T) {
	withFixture(t, func(f *fixture) {
		var answering atomic.Bool
		answering.Store(true)
		f.Answering = func(string) bool { return answering.Load() }
		f.start()
		f.frozen.Store(true)
		f.Suspect("assistant")
		f.after(time.Hour, client.AgentUnresponsive)
		testkit.Equal(t, "launches", f.launches.Load(), 1)

		answering.Store(false)
		time.Sleep(recheckEvery + time.Second)
		testkit.Equal(t, "launches once nobody waits", f.launches.Load(), 2)
	})
}
