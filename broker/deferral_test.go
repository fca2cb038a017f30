package broker

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/testkit"
)

// asking is a request that may still wait.
type asking struct {
	grant client.Grant
	err   error
	done  chan struct{}
}

func beginAsking(t *testing.T, b *Broker, request Request) *asking {
	a := &asking{done: make(chan struct{})}
	go func() {
		defer close(a.done)
		a.grant, a.err = b.Acquire(t.Context(), request, nil)
	}()
	synctest.Wait()
	return a
}

func (a *asking) ended() bool {
	synctest.Wait()
	select {
	case <-a.done:
		return true
	default:
		return false
	}
}

func TestDeferredWorkNeitherAgesNorTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBroker(t)
		held := take(t, b, `{"model":"m"}`)
		early := beginAsking(t, b, parsed(t, `{"model":"m"}`))
		b.Defer(client.WaitPause)
		impatient := beginAsking(t, b, parsed(t, `{"model":"m","timeout":60}`))
		testkit.Check(t, b.Release("host", held.LeaseID))
		testkit.Equal(t, "busy", b.Busy(), false)
		testkit.Equal(t, "the reason", b.Queue().Waiting[1].WaitsFor, client.WaitPause)

		time.Sleep(5*time.Hour - time.Second)
		testkit.Equal(t, "a limit of the caller's own holds", impatient.ended() && fault.Status(impatient.err) == http.StatusGatewayTimeout, true)
		testkit.ErrorContains(t, impatient.err, "gaiad is paused")
		held = take(t, b, `{"model":"m","priority":"interactive"}`)
		b.Defer("")
		person := beginAsking(t, b, parsed(t, `{"model":"m","priority":"interactive"}`))
		time.Sleep(defaultWait - time.Second)
		testkit.Check(t, b.Release("host", held.LeaseID))
		testkit.Equal(t, "the person goes first", person.ended() && !early.ended(), true)
		testkit.Check(t, b.Release("host", person.grant.LeaseID))
		<-early.done
		testkit.Check(t, early.err)
	})
}

func TestWhatPassesADeferral(t *testing.T) {
	pause := func(b *Broker) { b.Defer(client.WaitPause) }
	for name, c := range map[string]struct {
		before, after func(*Broker)
		passes        bool
	}{
		"work of no run":        {pause, func(*Broker) {}, false},
		"a run that had begun":  {func(b *Broker) { b.BeginRun("email", client.Background); pause(b) }, func(*Broker) {}, true},
		"a run that came later": {func(b *Broker) { pause(b); b.BeginRun("email", client.Background) }, func(*Broker) {}, false},
		"a person's run":        {pause, func(b *Broker) { b.BeginRun("email", client.Interactive) }, true},
		"an exempt holder":      {pause, func(b *Broker) { b.Exempt("email") }, true},
		"an ended exemption":    {func(b *Broker) { pause(b); b.Exempt("email")() }, func(b *Broker) { b.Exempt("other") }, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			b := newBroker(t)
			c.before(b)
			step := beginAsking(t, b, Request{Model: "m", Holder: "email", Priority: client.Background})
			c.after(b)
			testkit.Equal(t, name, step.ended(), c.passes)
			b.Drain()
			testkit.Equal(t, name+", after a drain", step.ended(), true)
		})
	}
}
