package leases

import (
	"slices"
	"time"

	"gaiad/client"
	"gaiad/internal/clock"
	"gaiad/lemonade"
)

const (
	leaseTTL       = 2 * time.Minute  // without a renewal
	quietTime      = time.Minute      // before an unload that work had put off
	sleepGap       = time.Minute      // a longer gap between two looks at the clock means that the machine slept
	fastPollEvery  = 5 * time.Second  // while no lease keeps a running server, and it is working or about to go
	quietPollEvery = 12 * time.Second // while it is quiet, and its stop is not near
	slowPollEvery  = 30 * time.Second // otherwise
	stopIsNear     = 2 * time.Minute
	unloadAttempts = 3
)

type lease struct {
	client.Registrant
	renewed time.Time // zero for the daemon's own holds, which never lapse
	unwatch func()

	serverOnly bool // it prevents the stop, and not the unload
}

// action is what the rules want done.
type action int

const (
	wait action = iota
	unload
	stop
)

// rules decides when models are unloaded and the server stopped. It is told the time, and touches nothing.
type rules struct {
	now    time.Time
	leases []*lease // oldest first
	busy   bool     // the daemon has work of its own in flight

	unloadsLeft int  // attempts at the unload that a closed app has made due
	postponed   bool // that unload has met work, and now needs quiet

	reading  lemonade.Activity
	readOnce bool
	timeout  time.Duration // 0 for never

	emptySince   time.Time // no lease has counted, and the daemon has not been busy, since then
	neededAt     time.Time // when the server last appeared or was asked for, or an attempt on it failed
	lastActivity time.Time // zero if none has been seen
}

func newRules(now time.Time) *rules { return &rules{now: now, emptySince: now} }

// advance moves the clock, and returns the leases that have lapsed. Time spent asleep does not pass.
func (r *rules) advance(now time.Time) (lapsed []*lease) {
	if gap := now.Sub(r.now); gap > sleepGap {
		for _, clock := range []*time.Time{&r.emptySince, &r.neededAt, &r.lastActivity} {
			shift(clock, gap)
		}
		for _, l := range r.leases {
			shift(&l.renewed, now.Sub(l.renewed))
		}
	}
	r.now = now
	for _, l := range r.leases {
		if !l.renewed.IsZero() && now.Sub(l.renewed) >= leaseTTL {
			lapsed = append(lapsed, l)
		}
	}
	for _, l := range lapsed {
		r.remove(l)
	}
	return lapsed
}

func shift(clock *time.Time, by time.Duration) {
	if !clock.IsZero() {
		*clock = clock.Add(by)
	}
}

func (r *rules) find(id string) *lease {
	if i := slices.IndexFunc(r.leases, func(l *lease) bool { return l.ClientID == id }); i >= 0 {
		return r.leases[i]
	}
	return nil
}

func (r *rules) add(l *lease) { r.leases = append(r.leases, l) }

// remove ends a lease, and reports false if it had ended already.
func (r *rules) remove(l *lease) bool {
	i := slices.Index(r.leases, l)
	if i < 0 {
		return false
	}
	r.leases = slices.Delete(r.leases, i, i+1)
	if !l.Agent {
		r.emptySince = r.now
		if l.Kind == client.KindApp {
			r.unloadsLeft, r.postponed = unloadAttempts, false
		}
	}
	return true
}

// counted is the number of leases that keep the server. A sidecar's does not, or an idle agent would for ever.
func (r *rules) counted() (count int) {
	for _, l := range r.leases {
		if !l.Agent {
			count++
		}
	}
	return count
}

// modelsHeld reports whether a lease keeps the models as well as the server.
func (r *rules) modelsHeld() bool {
	return slices.ContainsFunc(r.leases, func(l *lease) bool { return !l.Agent && !l.serverOnly })
}

func (r *rules) held() bool { return r.busy || r.modelsHeld() }

func (r *rules) unloadDue() bool { return r.unloadsLeft > 0 }

func (r *rules) setBusy(busy bool) {
	if busy || r.busy {
		r.emptySince = r.now
	}
	r.busy = busy
}

// observe takes in a reading. Work that was in flight at the one before may have ended only just now.
func (r *rules) observe(reading lemonade.Activity) {
	before := r.reading
	if reading.Running && !before.Running {
		r.neededAt = r.now
	}
	if reading.InFlight != "" || before.InFlight != "" || (r.readOnce && reading.Running && reading.Traffic != before.Traffic) {
		r.lastActivity = r.now
	}
	switch {
	case !reading.Running:
		r.unloadsLeft = 0
	case reading.InFlight != "":
		r.postponed = true
	}
	r.reading, r.readOnce = reading, true
}

// free reports whether, as far as is known, nothing is using a running server.
func (r *rules) free() bool { return !r.held() && r.reading.Running && r.reading.InFlight == "" }

func (r *rules) unloadAt() (at time.Time, planned bool) {
	at = r.now
	if r.postponed {
		at = latest(r.lastActivity, r.neededAt).Add(quietTime)
	}
	return at, r.free() && r.unloadDue()
}

func (r *rules) stopAt() (at time.Time, planned bool) {
	return latest(r.emptySince, r.neededAt, r.lastActivity).Add(r.timeout), r.free() && r.counted() == 0 && r.timeout > 0
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

// decide is to be asked straight after observe.
func (r *rules) decide() action {
	if at, planned := r.stopAt(); planned && !at.After(r.now) {
		return stop
	}
	if at, planned := r.unloadAt(); planned && !at.After(r.now) {
		return unload
	}
	return wait
}

// done takes in the outcome of an action. What failed is tried again only after a full wait.
func (r *rules) done(did action, succeeded bool) {
	switch {
	case !succeeded:
		r.neededAt = r.now
		if did == unload {
			r.unloadsLeft, r.postponed = max(r.unloadsLeft-1, 0), true
		}
	case did == unload:
		r.unloadsLeft, r.reading.Traffic = 0, "" // which is no request of anyone's
	case did == stop:
		r.unloadsLeft, r.reading = 0, lemonade.Activity{}
	}
}

// nextCheck is when the rules next need the time or a reading.
func (r *rules) nextCheck() time.Time {
	next := clock.NextTick(r.now, slowPollEvery)
	consider := func(at time.Time, planned bool) {
		if planned && at.Before(next) {
			next = at
		}
	}
	if !r.modelsHeld() && r.reading.Running {
		stopAt, stopping := r.stopAt()
		consider(r.now.Add(fastPollEvery), !r.free() || r.unloadDue() || (stopping && stopAt.Sub(r.now) <= stopIsNear))
		consider(clock.NextTick(r.now, quietPollEvery), true)
	}
	consider(r.unloadAt())
	consider(r.stopAt())
	for _, l := range r.leases {
		consider(l.renewed.Add(leaseTTL), !l.renewed.IsZero())
	}
	return next
}
