package instance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"gaiad/internal/clock"
	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/loopback"
	"gaiad/internal/plain"
	"gaiad/internal/proc"
	"gaiad/internal/safefile"
	"gaiad/internal/textfile"
)

// The ways in which a daemon is not found.
var (
	ErrNotRunning = errors.New("gaiad is not running")
	ErrBusy       = errors.New("gaiad is running but does not answer")

	errUnreachable = errors.New("is running, but cannot be reached from here")
	errUnreadable  = errors.New("cannot tell whether gaiad is running")
)

// These are GAIA's figures, so that its clients and ours judge a daemon alike.
const (
	probeLimit = 1500 * time.Millisecond
	busyRetry  = 10 * time.Second
	hungAfter  = 120 * time.Second
	busyMemory = 60 * time.Second // misses further apart than this are separate periods

	busyName = "busy_since.json"
)

// Find returns the daemon that answers for the home. With an error it still returns what the record says.
func Find(ctx context.Context, paths home.Paths) (Record, error) {
	record, err := Read(paths)
	if err != nil {
		return record, err
	}
	err = probe(ctx, record)
	switch {
	case ctx.Err() != nil:
		return record, ctx.Err()
	case errors.Is(err, ErrBusy):
		noteMiss(paths, record.PID)
		return record, err
	}
	_ = safefile.Remove(paths.InHost(busyName))
	if err != nil {
		return record, err
	}
	return record, record.checkVersion()
}

// Await is Find for a caller that needs the daemon. It gives a silent one more time, as when that has been swapped out.
func Await(ctx context.Context, paths home.Paths) (Record, error) {
	for deadline := time.Now().Add(busyRetry); ; {
		record, err := Find(ctx, paths)
		if !errors.Is(err, ErrBusy) {
			return record, err
		}
		if time.Now().After(deadline) {
			return record, fault.Errorf("%w: silent for %s", err, plain.Duration(busyFor(paths, record.PID))).
				Fix("try again, or run `gaiad restart` to replace it")
		}
	}
}

// Peek is Find for a caller that only looks: it keeps no note of a daemon's silence.
func Peek(ctx context.Context, paths home.Paths) (Record, error) {
	record, err := Read(paths)
	if err == nil {
		err = probe(ctx, record)
	}
	return record, cmp.Or(ctx.Err(), err, record.checkVersion())
}

func probe(ctx context.Context, record Record) error {
	if _, err := proc.Find(record.PID); errors.Is(err, proc.ErrGone) {
		return ErrNotRunning
	}
	var status Record
	err := loopback.GetJSON(ctx, probeLimit, record.URL()+"/daemon/v1/status", record.Token, &status)
	if err == nil && status.Service == service && status.PID == record.PID {
		return nil
	}
	daemon, isDaemon := record.process()
	switch {
	case !isDaemon:
		return ErrNotRunning
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%w (pid %d)", ErrBusy, record.PID)
	}
	// A daemon that is stopping has closed its port. One that still listens is hidden from us, as by a sandbox.
	listens, unknown := daemon.ListensOn(ctx, record.Port)
	if loopback.IsDialError(err) && (listens || unknown != nil) && daemon.Alive() {
		return unreachable(record)
	}
	return ErrNotRunning
}

func unreachable(record Record) error {
	return fault.Errorf("gaiad (pid %d) %w", record.PID, errUnreachable).
		Fix("run this outside the sandbox or container, or give that a GAIA_HOME of its own")
}

// busyPeriod is busy_since.json, which GAIA's Python client keeps too.
type busyPeriod struct {
	PID   int     `json:"pid"`
	Since float64 `json:"since"`
	Last  float64 `json:"last"`
}

func currentBusyPeriod(paths home.Paths, pid int) busyPeriod {
	now := clock.Seconds(time.Now())
	var period busyPeriod
	err := textfile.ReadJSON(paths.InHost(busyName), &period)
	if err != nil || period.PID != pid || now-period.Last > busyMemory.Seconds() || period.Since > now || period.Since <= 0 {
		period = busyPeriod{PID: pid, Since: now}
	}
	period.Last = now
	return period
}

func noteMiss(paths home.Paths, pid int) {
	_ = safefile.WriteJSON(paths.InHost(busyName), currentBusyPeriod(paths, pid)) // without it, we only wait longer
}

func busyFor(paths home.Paths, pid int) time.Duration {
	return time.Since(clock.Time(currentBusyPeriod(paths, pid).Since))
}
