package broker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"gaiad/client"
	"gaiad/internal/events"
	"gaiad/internal/fault"
	"gaiad/internal/testkit"
)

func newBroker(t testing.TB) *Broker {
	b := New(events.NewJournal(io.Discard), func() {})
	t.Cleanup(b.Close)
	return b
}

func parsed(t *testing.T, body string) Request {
	t.Helper()
	request, _, err := ParseRequest("host", []byte(body))
	testkit.Check(t, err)
	return request
}

func take(t *testing.T, b *Broker, body string) client.Grant {
	t.Helper()
	grant, err := b.Acquire(t.Context(), parsed(t, body), nil)
	testkit.Check(t, err)
	return grant
}

func TestALeaseExpiresOnItsOwnTimer(t *testing.T) {
	for _, c := range []struct {
		body   string
		renews bool
		lasts  time.Duration
	}{
		{`{"model":"m"}`, false, 900 * time.Second},
		{`{"model":"m","max_hold_s":5}`, true, 900 * time.Second},
		{`{"model":"m","renewable":true}`, false, 60 * time.Second},
		{`{"model":"m","renewable":true}`, true, 900 * time.Second},
		{`{"model":"m","renewable":true,"max_hold_s":20}`, true, 20 * time.Second},
		{`{"model":"m","renewable":true,"max_hold_s":1e300}`, true, 7200 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			b := newBroker(t)
			grant, end := take(t, b, c.body), time.Now().Add(c.lasts)
			for c.renews && time.Until(end) > 15*time.Second {
				time.Sleep(15 * time.Second)
				_, err := b.Renew("host", grant.LeaseID)
				testkit.Check(t, err)
			}
			time.Sleep(time.Until(end) - time.Millisecond)
			testkit.Equal(t, c.body+" held just before", b.Busy(), true)
			time.Sleep(time.Millisecond)
			synctest.Wait()
			testkit.Equal(t, c.body+" held at its limit", b.Busy(), false)
			testkit.Equal(t, "a late release", fault.Status(b.Release("host", grant.LeaseID)), http.StatusConflict)
		})
	}
}

func TestALeaseSurvivesASuspend(t *testing.T) {
	start := time.Now()
	l := newLease(Request{renewable: true}, start)
	woke := start.Add(8 * time.Hour)
	testkit.Equal(t, "expired on waking", l.expired(woke), false)
	testkit.Equal(t, "expired a minute later, still unrenewed", l.expired(woke.Add(time.Minute)), true)
}

func TestAWaiterHearsEveryTwoSecondsUntilItGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBroker(t)
		take(t, b, `{"model":"held","name":"indexer"}`)
		var updates []client.QueueUpdate
		start := time.Now()
		_, err := b.Acquire(t.Context(), parsed(t, `{"model":"m","timeout":5}`), func(update client.QueueUpdate) error {
			updates = append(updates, update)
			return nil
		})
		testkit.Equal(t, "the wait", time.Since(start), 5*time.Second)
		testkit.Equal(t, "status", fault.Status(err), http.StatusGatewayTimeout)
		testkit.ErrorContains(t, err, "position 1 of 1", "indexer", "held")
		testkit.Equal(t, "updates", len(updates), 3)
		testkit.Equal(t, "the last update's wait", updates[2].WaitedSeconds, 4.0)
		testkit.Equal(t, "waiters left", len(b.Queue().Waiting), 0)
	})
}

func TestOnlyTheBlockingFormHasADefaultWait(t *testing.T) {
	for body, waits := range map[string]time.Duration{
		`{"model":"m"}`: 300 * time.Second, `{"model":"m","timeout":0}`: 0,
		`{"model":"m","stream":true}`: 900 * time.Second, `{"model":"m","timeout":null}`: 900 * time.Second,
	} {
		synctest.Test(t, func(t *testing.T) {
			b, start := newBroker(t), time.Now()
			take(t, b, `{"model":"held"}`)
			grant, err := b.Acquire(t.Context(), parsed(t, body), nil)
			testkit.Equal(t, body+" waited", time.Since(start), waits)
			outlasted := waits == 900*time.Second
			testkit.Equal(t, body+" granted", err == nil && grant.Waited && grant.Switching, outlasted)
		})
	}
}

func TestACallerThatHasLeftIsNeverGranted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBroker(t)
		held := take(t, b, `{"model":"held"}`)
		ctx, leave := context.WithCancel(t.Context())
		resume := make(chan struct{})
		go func() {
			// It is stuck writing an update, so it cannot take itself out of the queue.
			_, err := b.Acquire(ctx, parsed(t, `{"model":"gone"}`), func(client.QueueUpdate) error { <-resume; return nil })
			testkit.Equal(t, "its error", errors.Is(err, context.Canceled), true)
		}()
		synctest.Wait()
		leave()
		testkit.Check(t, b.Release("host", held.LeaseID))
		testkit.Equal(t, "busy", b.Busy(), false)
		testkit.Equal(t, "the last grant", *b.Queue().LoadedModel, "held")
		close(resume)
	})
}

func TestAFullQueueRefusesAtOnceAndADrainTellsEveryWaiter(t *testing.T) {
	b := newBroker(t)
	held := take(t, b, `{"model":"m"}`)
	var waiters []*waiter
	for range maxWaiters {
		w := &waiter{Request: Request{Model: "m"}}
		_, err := b.join(t.Context(), w, "", nil)
		testkit.Check(t, err)
		waiters = append(waiters, w)
	}
	_, err := b.Acquire(t.Context(), Request{Model: "m"}, nil)
	testkit.Equal(t, "one more", fault.Status(err), http.StatusTooManyRequests)

	b.Drain()
	for _, w := range waiters {
		testkit.Equal(t, "a waiter's answer", fault.Status(w.refusal), http.StatusServiceUnavailable)
	}
	testkit.Check(t, b.Release("host", held.LeaseID))
}

// TestOneHolderAtATime has callers come, give up and hold at random. All that stay must be served.
func TestOneHolderAtATime(t *testing.T) {
	for seed := range uint64(30) {
		synctest.Test(t, func(t *testing.T) {
			b := newBroker(t)
			var holders atomic.Int32
			var callers sync.WaitGroup
			const count, longestUse = 30, 50 * time.Second
			for caller := range uint64(count) {
				random := rand.New(rand.NewPCG(seed, caller))
				upTo := func(limit time.Duration) time.Duration { return time.Duration(random.Int64N(int64(limit))) }
				callers.Go(func() {
					for range 20 {
						patience := ageLimit + count*longestUse // the promised bound
						impatient := random.IntN(3) == 0
						if impatient {
							patience = upTo(2 * longestUse)
						}
						ctx, cancel := context.WithTimeout(t.Context(), patience)
						priority := []client.Priority{client.Interactive, client.Background}[caller%2]
						turn, err := b.Enter(ctx, Request{Model: fmt.Sprint(random.IntN(3)), Priority: priority}, nil)
						cancel()
						if err != nil {
							testkit.Equal(t, "only an impatient caller goes unserved", impatient, true)
							continue
						}
						testkit.Equal(t, "holders", holders.Add(1), 1)
						time.Sleep(upTo(longestUse))
						holders.Add(-1)
						turn.Release()
					}
				})
			}
			callers.Wait()
			testkit.Equal(t, "busy at the end", b.Busy(), false)
		})
	}
}

func TestRequestsAreCheckedAsGAIAChecksThem(t *testing.T) {
	for _, body := range []string{
		``, `[]`, `nonsense`, `{}`, `{"model":""}`, `{"model":7}`,
		`{"model":"m","priority":null}`, `{"model":"m","priority":true}`, `{"model":"m","priority":2}`, `{"model":"m","priority":"soon"}`,
		`{"model":"m","timeout":-1}`, `{"model":"m","timeout":"1"}`, `{"model":"m","timeout":true}`, `{"model":"m","timeout":1e999}`,
		`{"model":"m","max_hold_s":0}`, `{"model":"m","max_hold_s":"1"}`, `{"model":"m","pid":0}`, `{"model":"m","pid":"1"}`, `{"model":"m","name":1}`,
	} {
		_, _, err := ParseRequest("host", []byte(body))
		testkit.Equal(t, body, fault.Status(err), http.StatusUnprocessableEntity)
	}
	for priority, want := range map[string]client.Priority{`" Interactive "`: client.Interactive, `1`: client.Interactive, `0`: client.Background} {
		testkit.Equal(t, priority, parsed(t, `{"model":"m","priority":`+priority+`}`).Priority, want)
	}
	request, stream, err := ParseRequest("host", []byte(`{"model":"m","stream":1,"renewable":"true","holder":"other"}`))
	testkit.Check(t, err)
	testkit.Equal(t, "on, though not true", stream || request.renewable, false)
	testkit.Equal(t, "holder", request.Holder, "host")
}

func FuzzParseRequest(f *testing.F) {
	f.Add(`{"model":"m","priority":"interactive","timeout":1.5,"max_hold_s":3068,"stream":true,"renewable":true,"name":"n"}`)
	f.Add(`{"model":"m","priority":1,"timeout":null,"pid":1}`)
	f.Fuzz(func(t *testing.T, body string) {
		request, _, err := ParseRequest("host", []byte(body))
		if err != nil {
			testkit.Equal(t, "status", fault.Status(err), http.StatusUnprocessableEntity)
			return
		}
		now := time.Now()
		if held := newLease(request, now).expires.Sub(now); held <= 0 || held > longestHold || (request.Wait != nil && *request.Wait < 0) {
			t.Errorf("%+v would be held for %s", request, held)
		}
	})
}

// BenchmarkHandOver is one release, one grant, one newcomer and one queue update.
func BenchmarkHandOver(b *testing.B) {
	for _, waiters := range []int{100, 10000} {
		b.Run(fmt.Sprint(waiters, " waiters"), func(b *testing.B) {
			broker := newBroker(b)
			join := func(i int) *waiter {
				w := &waiter{Request: Request{Model: []string{"a", "b"}[i%2]}}
				_, _ = broker.join(b.Context(), w, "", nil)
				return w
			}
			for i := range waiters {
				join(i)
			}
			for i := 0; b.Loop(); i++ {
				_ = broker.Release("", front(&broker.policy.holders).lease.id)
				broker.update(join(i))
			}
		})
	}
}
