package broker

import (
	"cmp"
	"time"

	"gaiad/client"
	"gaiad/internal/inflight"
	"gaiad/internal/secret"
)

const (
	heartbeatLimit = 60 * time.Second
	renewInterval  = heartbeatLimit / 4
	defaultHold    = 900 * time.Second
	longestHold    = 7200 * time.Second

	// A timer that fires this late shows that the machine slept, or that we were frozen.
	suspendEvidence = 5 * time.Second
)

// lease is one turn in the slot. Like queue, it reads no clock.
type lease struct {
	Request
	id        string
	granted   time.Time
	waited    time.Duration
	holdUntil time.Time // whatever the holder does
	expires   time.Time

	waitedFor     client.WaitReason
	interruptedBy string

	runID                string  // under which it is listed; unlike id, no secret
	lastUse              float64 // of its model, as of lookedAt
	lookedAt, quietSince time.Time
}

func newLease(request Request, now time.Time) *lease {
	request.MaxHold = min(cmp.Or(request.MaxHold, defaultHold), longestHold)
	l := &lease{Request: request, id: secret.Random(16), runID: inflight.NewID(), granted: now, holdUntil: now.Add(request.MaxHold)}
	l.renew(now)
	return l
}

func (l *lease) renew(now time.Time) {
	l.expires = l.holdUntil
	if lapse := now.Add(heartbeatLimit); l.renewable && lapse.Before(l.holdUntil) {
		l.expires = lapse
	}
}

// expired is asked when the lease's timer fires. Time in which the holder could not run is given back.
func (l *lease) expired(now time.Time) bool {
	if late := now.Sub(l.expires); late > suspendEvidence {
		l.holdUntil = l.holdUntil.Add(late + renewInterval)
		l.renew(now)
	}
	return !now.Before(l.expires)
}
