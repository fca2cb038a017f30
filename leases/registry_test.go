package leases

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"gaiad/client"
	"gaiad/internal/events"
	"gaiad/internal/fault"
	"gaiad/internal/testkit"
	"gaiad/lemonade"
)

const agentPID = 900

// world is a registry on a fake clock, with a server that has one model loaded.
type world struct {
	*Registry
	t     *testing.T
	began time.Time

	mu          sync.Mutex // guards the rest
	server      lemonade.Activity
	busy        bool
	timeout     time.Duration
	configError error
	unloadError error
	unloadTakes time.Duration
	beforeStop  func()
	readings    int
	done        []string // as in "unload@1m0s"
}

type immortal struct{}

func (immortal) Wait(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func inWorld(t *testing.T, test func(w *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, began: time.Now(), server: lemonade.Activity{Running: true, Traffic: "a@1"}, timeout: 15 * time.Minute, beforeStop: func() {}}
		w.Registry = New(w.host(), events.NewJournal(io.Discard))
		w.findProcess = func(int) (process, error) { return immortal{}, nil }
		var running sync.WaitGroup
		running.Go(func() { w.Run(t.Context()) })
		t.Cleanup(running.Wait)
		synctest.Wait()
		test(w)
	})
}

func (w *world) host() Host {
	did := func(what string) { w.done = append(w.done, fmt.Sprint(what, "@", time.Since(w.began))) }
	return Host{
		Activity: func(context.Context) (reading lemonade.Activity) {
			w.set(func() { reading, w.readings = w.server, w.readings+1 })
			return reading
		},
		Unload: func(context.Context, string) (_ []string, err error) {
			var takes time.Duration
			w.set(func() {
				did("unload")
				err, takes = w.unloadError, w.unloadTakes
				if err == nil {
					w.server.Traffic = ""
				}
			})
			time.Sleep(takes)
			return nil, err
		},
		StopIf: func(_ context.Context, _ string, confirm func() bool) (stopped bool, _ error) {
			w.set(func() { w.beforeStop() })
			stopped = confirm()
			if stopped {
				w.set(func() {
					did("stop")
					w.server = lemonade.Activity{}
				})
			}
			return stopped, nil
		},
		IdleTimeout: func() (timeout time.Duration, err error) {
			w.set(func() { timeout, err = w.timeout, w.configError })
			return timeout, err
		},
		Busy: func() (busy bool) {
			w.set(func() { busy = w.busy })
			return busy
		},
		IsAgentProcess: func(pid int) bool { return pid == agentPID },
	}
}

func (w *world) set(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

// until lets the time since the start reach elapsed.
func (w *world) until(elapsed time.Duration) {
	time.Sleep(elapsed - time.Since(w.began))
	synctest.Wait()
}

// wantDone lets a day pass, and requires all that was done to the server.
func (w *world) wantDone(want ...string) {
	w.t.Helper()
	w.until(24 * time.Hour)
	w.set(func() { testkit.Equal(w.t, "done", fmt.Sprint(w.done), fmt.Sprint(want)) })
}

func (w *world) register(kind, id string, pids ...int) client.Registered {
	w.t.Helper()
	reply, err := w.Register(client.Registration{Kind: kind, PIDs: append(pids, 1)[:max(1, len(pids))], ClientID: id})
	testkit.Check(w.t, err)
	return reply
}

func (w *world) release(id string) client.Deregistered {
	w.t.Helper()
	reply, err := w.Release(context.Background(), id)
	testkit.Check(w.t, err)
	return reply
}

func TestIdleServerStopsAtTheTimeout(t *testing.T) {
	inWorld(t, func(w *world) {
		for elapsed := time.Minute; elapsed < 15*time.Minute; elapsed += time.Minute {
			w.until(elapsed)
			testkit.Equal(t, "seconds left, however often we ask", *w.Use().StopInSeconds, (15*time.Minute - elapsed).Seconds())
			testkit.Equal(t, "idle seconds", *w.List().IdleSeconds, elapsed.Seconds())
		}
		w.wantDone("stop@15m0s")
	})
}

func TestUnloadWaitsForTheLastCommand(t *testing.T) {
	inWorld(t, func(w *world) {
		w.register("app", "tui")
		w.register("cli", "command")
		w.until(10 * time.Second)
		testkit.Equal(t, "the app's release", w.release("tui"), client.Deregistered{Clients: 1})
		w.until(40 * time.Second)
		testkit.Equal(t, "the command's release", w.release("command"), client.Deregistered{Unloaded: true})
		w.wantDone("unload@40s", "stop@15m40s")
	})
}

func TestLeaseLapsesTwoMinutesAfterItsLastRenewal(t *testing.T) {
	inWorld(t, func(w *world) {
		w.register("app", "tui")
		w.until(119 * time.Second)
		testkit.Equal(t, "added again", w.register("app", "tui").Added, false)
		w.wantDone("unload@3m59s", "stop@18m59s")
		testkit.Equal(t, "added after the lapse", w.register("app", "tui").Added, true)
	})
}

func TestIdlenessCountsFromTheEndOfALongRequest(t *testing.T) {
	inWorld(t, func(w *world) {
		w.set(func() { w.server.InFlight = "a request" })
		w.until(time.Hour + time.Second)
		w.set(func() { w.server.InFlight = "" })
		w.wantDone("stop@1h15m5s")
	})
}

func TestTrafficWithoutALeaseCounts(t *testing.T) {
	inWorld(t, func(w *world) {
		w.until(14*time.Minute + time.Second)
		w.set(func() { w.server.Traffic = "a@2" })
		w.wantDone("stop@29m5s")
	})
}

func TestRequestAtTheLastMomentCallsOffTheStop(t *testing.T) {
	inWorld(t, func(w *world) {
		w.set(func() { w.beforeStop = func() { w.server.Traffic = "a@2" } })
		w.wantDone("stop@30m0s")
	})
}

func TestUnloadThatMeetsWorkWaitsForAQuietMinute(t *testing.T) {
	inWorld(t, func(w *world) {
		w.register("app", "tui")
		w.set(func() { w.server.InFlight, w.timeout = "a request", 0 })
		testkit.Equal(t, "unloaded", w.release("tui").Unloaded, false)
		w.until(9 * time.Second)
		w.set(func() { w.server.InFlight = "" })
		w.wantDone("unload@1m10s")
	})
}

func TestDaemonsOwnWorkHoldsEverything(t *testing.T) {
	inWorld(t, func(w *world) {
		release := w.Hold("a pull")
		w.release(w.register("app", "").ClientID)
		w.until(time.Hour)
		testkit.Equal(t, "held by", fmt.Sprint(w.Use().HeldBy), "[a pull]")
		w.set(func() { w.busy = true })
		release()
		release()
		w.until(2*time.Hour + time.Second)
		w.set(func() {
			w.busy = false
			testkit.Equal(t, "readings while the server was held", w.readings, 1)
		})
		w.IdleAgain()
		w.wantDone("unload@2h0m1s", "stop@2h15m1s")
	})
}

func TestAgentsLeaseKeepsNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		for elapsed := time.Duration(0); elapsed < 20*time.Minute; elapsed += time.Minute {
			w.until(elapsed)
			testkit.Equal(t, "leases that count", w.register("app", "sidecar", agentPID).Clients, 0)
		}
		w.wantDone("stop@15m0s")
		testkit.Equal(t, "leases that count when one pid is no agent's", w.register("app", "mixed", agentPID, 2).Clients, 1)
	})
}

func TestFailedUnloadIsTriedThreeTimes(t *testing.T) {
	inWorld(t, func(w *world) {
		w.set(func() { w.unloadError, w.timeout = errors.New("kept"), 0 })
		testkit.Equal(t, "release", w.release(w.register("app", "").ClientID), client.Deregistered{UnloadError: "kept"})
		w.wantDone("unload@0s", "unload@1m0s", "unload@2m0s")
	})
}

func TestReleaseWaitsOneSecondAtMost(t *testing.T) {
	inWorld(t, func(w *world) {
		w.set(func() { w.unloadTakes = 20 * time.Second })
		testkit.Equal(t, "release", w.release(w.register("app", "").ClientID), client.Deregistered{})
		testkit.Equal(t, "wait", time.Since(w.began), time.Second)
		w.wantDone("unload@0s", "stop@15m0s")
	})
}

func TestTimeoutChangesApplyAtTheNextLook(t *testing.T) {
	inWorld(t, func(w *world) {
		w.set(func() { w.timeout = 0 })
		w.until(time.Hour)
		w.set(func() { w.timeout, w.configError = time.Minute, errors.New("bad config") })
		w.until(2*time.Hour + time.Second)
		testkit.Equal(t, "error", *w.List().IdleTimeoutError, "bad config")
		w.set(func() { w.configError = nil })
		w.wantDone("stop@2h0m12s")
	})
}

func TestServerThatComesBackGetsAFullWait(t *testing.T) {
	inWorld(t, func(w *world) {
		w.until(time.Hour + time.Second)
		w.set(func() { w.server.Running = true })
		w.Needed()
		w.wantDone("stop@15m0s", "stop@1h15m1s")
	})
}

func TestLeasesAreLimited(t *testing.T) {
	inWorld(t, func(w *world) {
		for i := range maxLeases {
			w.register("cli", fmt.Sprint("id", i))
		}
		_, err := w.Register(client.Registration{Kind: "cli", PIDs: []int{1}})
		testkit.Equal(t, "status", fault.Status(err), 429)
		testkit.Equal(t, "a renewal at the limit", w.register("cli", "id0").Clients, maxLeases)
	})
}
