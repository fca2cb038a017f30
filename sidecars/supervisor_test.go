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

// bench is a supervisor whose processes are only channels, so that its timers can run at full length.
type bench struct {
	*Supervisor
	t        *testing.T
	launches atomic.Int32
	exits    atomic.Int32
	broken   atomic.Bool // launches fail
	frozen   atomic.Bool // health checks fail
	crashes  chan struct{}
}

func onBench(t *testing.T, test func(*bench)) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		b := &bench{t: t, crashes: make(chan struct{})}
		var err error
		b.Supervisor, err = New(Options{
			Paths: home.Paths{Host: dir, State: dir}, Events: events.NewJournal(io.Discard),
			OnReady: func(context.Context, Sidecar) {}, OnExit: func(string) { b.exits.Add(1) },
		})
		testkit.Check(t, err)
		b.launchFn = b.launch
		defer b.Close("the test is over")
		test(b)
	})
}

func (b *bench) launch(context.Context, spec, string) (*process, error) {
	port := int(b.launches.Add(1))
	time.Sleep(time.Second)
	if b.broken.Load() {
		return nil, errors.New("broken")
	}
	return &process{
		port: port, token: "token", custodySecret: "secret", exited: b.crashes,
		exitReason: func() string { return "exit status 1" }, alive: func() bool { return true },
		healthy: func(context.Context) bool { return !b.frozen.Load() }, end: func() error { return nil },
	}, nil
}

func (b *bench) start() {
	b.t.Helper()
	_, err := b.Ensure(b.t.Context(), "assistant", client.EnsureRequest{})
	testkit.Check(b.t, err)
	synctest.Wait()
}

// after lets time pass, and requires a condition then.
func (b *bench) after(wait time.Duration, want client.Condition) {
	b.t.Helper()
	time.Sleep(wait)
	synctest.Wait()
	testkit.Equal(b.t, "the condition", b.List().Agents[0].Condition, want)
}

func TestACrashLoopBacksOffThenFailsUntilTheNextEnsure(t *testing.T) {
	onBench(t, func(b *bench) {
		b.start()
		for _, pause := range []time.Duration{500 * time.Millisecond, time.Second, 2 * time.Second, 4 * time.Second} {
			b.crashes <- struct{}{}
			b.after(pause-time.Millisecond, client.AgentRestarting)
			b.after(time.Millisecond, client.AgentStarting)
			b.after(time.Second, client.AgentRunning)
		}
		b.crashes <- struct{}{}
		b.after(24*time.Hour, client.AgentFailed)
		testkit.Contains(t, b.List().Agents[0].LastError, "exit status 1")
		_, err := b.Route(b.t.Context(), "assistant", 0)
		testkit.ErrorContains(t, err, "no running sidecar")
		b.start()
		b.after(0, client.AgentRunning)
	})
}

func TestAnAgentThatRunsForAMinuteIsAlwaysRestarted(t *testing.T) {
	onBench(t, func(b *bench) {
		b.start()
		for range 20 {
			b.after(time.Minute, client.AgentRunning)
			b.crashes <- struct{}{}
			b.after(1500*time.Millisecond, client.AgentRunning)
		}
		testkit.Equal(t, "restarts", b.List().Agents[0].Restarts, 20)
	})
}

func TestASilentAgentIsRestartedAfterTwoMinutesAndASlowOneIsNot(t *testing.T) {
	onBench(t, func(b *bench) {
		b.start()
		b.frozen.Store(true)
		b.Suspect("assistant")
		b.after(110*time.Second, client.AgentUnresponsive)
		b.frozen.Store(false)
		b.after(time.Hour, client.AgentRunning)
		testkit.Equal(t, "launches", b.launches.Load(), 1)

		b.frozen.Store(true)
		b.Suspect("assistant")
		b.after(2*time.Minute-time.Millisecond, client.AgentUnresponsive)
		b.after(time.Millisecond, client.AgentRestarting)
		b.after(2*time.Second, client.AgentRunning)
	})
}

func TestAStoppedAgentStaysStopped(t *testing.T) {
	onBench(t, func(b *bench) {
		b.start()
		b.crashes <- struct{}{}
		b.after(0, client.AgentRestarting)
		testkit.Equal(t, "its slot was freed", b.exits.Load() > 0, true)
		testkit.Check(t, b.Stop("assistant", "asked"))
		_, err := b.Route(b.t.Context(), "assistant", 0)
		testkit.Equal(t, "a relayed request", fault.Status(err), http.StatusServiceUnavailable)
		b.after(24*time.Hour, client.AgentStopped)
		testkit.Equal(t, "launches", b.launches.Load(), 1)
	})
}

func TestARelayedRequestCutsThePauseShortOnce(t *testing.T) {
	onBench(t, func(b *bench) {
		b.start()
		b.crashes <- struct{}{}
		began := time.Now()
		sidecar, err := b.Route(b.t.Context(), "assistant", 1)
		testkit.Check(t, err)
		testkit.Equal(t, "the new spawn", sidecar.Port, 2)
		testkit.Equal(t, "the wait", time.Since(began), time.Second)

		b.broken.Store(true)
		b.crashes <- struct{}{}
		_, err = b.Route(b.t.Context(), "assistant", 2)
		testkit.ErrorContains(t, err, "sidecar for agent", "did not answer")
		testkit.Equal(t, "launches", b.launches.Load(), 3)
	})
}

func TestCallersShareOneFailedStart(t *testing.T) {
	onBench(t, func(b *bench) {
		b.broken.Store(true)
		var callers sync.WaitGroup
		for range 20 {
			callers.Go(func() {
				_, err := b.Ensure(b.t.Context(), "assistant", client.EnsureRequest{})
				testkit.Equal(t, "status", fault.Status(err), http.StatusBadGateway)
			})
		}
		callers.Wait()
		b.after(time.Hour, client.AgentFailed)
		testkit.Equal(t, "launches", b.launches.Load(), 1)
	})
}
