package scheduler

import (
	"slices"
	"time"

	"gaiad/internal/tomledit"
	"gaiad/scheduler/internal/shared"
	"gaiad/scheduler/internal/store"
)

// This file holds the rules of time. Nothing in it reads a clock or a disk.

const (
	lateLimit  = time.Hour
	maxCounted = 100_000 // missed runs in one stretch
)

// timer walks through a schedule's due times, and gives each one verdict.
type timer struct {
	following func(time.Time) time.Time // the due time after another, or zero
	next      time.Time                 // the first without a verdict; zero if there is none
	since     time.Time                 // due times up to this passed with no scheduler running
	once      bool
}

// verdict says what becomes of the due times that have come.
type verdict struct {
	run     time.Time // zero if none is to run
	through time.Time // the last of them

	missed     int
	atLeast    bool
	lastMissed time.Time
	why        string
}

// arm sets a timer after whatever the file and the store say is dealt with, and after notBefore.
func arm(entry shared.Entry, state store.State, zone *time.Location, notBefore, since, now time.Time) timer {
	if entry.Once() {
		if fired(entry, state) {
			return timer{}
		}
		return timer{next: entry.At, once: true}
	}
	floor := latest(entry.CreatedAt, entry.ResumedAt, entry.MissedSince, entry.NextRun.Add(-time.Nanosecond), notBefore)
	if !entry.LastRun.Equal(state.LastRun) { // a run of ours can end after a due time that has no verdict
		floor = latest(floor, entry.LastRun)
	}
	// The file's times only limit the counting: one that lies ahead may be from another cron.
	if floor.After(now) || (entry.MissedSince.IsZero() && state.Through.IsZero()) {
		floor = now
	}
	following := func(t time.Time) time.Time { return entry.Expr.Next(t, zone) }
	return timer{following: following, next: following(latest(floor, state.Through)), since: since}
}

// fired reports whether a one-time schedule has had its run.
func fired(entry shared.Entry, state store.State) bool {
	return entry.Once() && (!state.Through.IsZero() || (entry.State != "" && entry.State != "pending"))
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

func (t timer) due(now time.Time) bool { return !t.next.IsZero() && !t.next.After(now) }

// advance judges the due times up to now, of which there must be one. busy means that a run is in progress.
func (t timer) advance(now time.Time, busy bool) (timer, verdict) {
	if t.once {
		return timer{}, verdict{run: t.next, through: t.next}
	}
	var v verdict
	for t.due(now) {
		if v.missed == maxCounted+1 { // one more, as the last may yet run
			t.next = t.nearEnd(now)
		}
		v.missed++
		v.lastMissed, v.through, t.next = v.through, t.next, t.following(t.next)
	}
	switch {
	case !v.through.After(t.since):
		v.lastMissed, v.why = v.through, "no scheduler was running"
	case now.Sub(v.through) > lateLimit:
		v.lastMissed, v.why = v.through, "it was over an hour late, after a sleep or a change of the clock"
	case busy:
		v.lastMissed, v.why = v.through, "its last run was still going"
	default:
		v.run, v.why = v.through, "several came due at once, and only the latest runs"
		v.missed--
	}
	v.missed, v.atLeast = min(v.missed, maxCounted), v.missed > maxCounted
	return t, v
}

// nearEnd returns a due time, from next on, with few but at least one more between it and now.
func (t timer) nearEnd(now time.Time) time.Time {
	for back := time.Hour; back > 0 && now.Add(-back).After(t.next); back *= 2 {
		if from := t.following(now.Add(-back)); !t.following(from).After(now) {
			return from
		}
	}
	return t.next
}

// settle records a verdict in a schedule's state.
func settle(entry shared.Entry, state store.State, v verdict) store.State {
	state.Through = v.through
	if v.missed > 0 {
		earlier := owed(entry, state)
		state.Owed = store.Owed{Base: entry.MissedCount, Count: earlier.Count + v.missed, AtLeast: earlier.AtLeast || v.atLeast, Last: v.lastMissed}
	}
	return state
}

// owed is the missed runs that the file's counter does not show yet.
func owed(entry shared.Entry, state store.State) store.Owed {
	if entry.MissedCount != state.Owed.Base {
		return store.Owed{}
	}
	return state.Owed
}

// updates lists where an entry is behind our store, which is written first. With them made, GAIA
// could take over and neither repeat nor miscount a run. t is nil unless we fire the entry.
func updates(entry shared.Entry, state store.State, t *timer, now time.Time) (changes []tomledit.Change) {
	set := func(key string, value any) {
		changes = append(changes, tomledit.Change{Path: entry.Key(key), Value: value})
	}
	outdated := entry.LastRun.Before(state.LastRun) || entry.LastRun.After(now) // from before the clock was set back
	if outdated && !state.LastRun.IsZero() && !state.LastRun.Equal(entry.LastRun) {
		set("last_run", shared.FormatTime(state.LastRun))
	}
	if debt := owed(entry, state); debt.Count > 0 {
		set("missed_count", debt.Base+debt.Count)
		set("last_missed", shared.FormatTime(debt.Last))
		if debt.AtLeast {
			set("missed_at_least", true)
		}
	}
	if entry.Once() {
		if word := onceState(state); !state.Through.IsZero() && word != entry.State {
			set("state", word)
		}
	} else if t != nil {
		if entry.MissedSince.IsZero() {
			set("missed_since", shared.FormatTime(now))
		}
		if !t.next.IsZero() && !t.next.Equal(entry.NextRun) {
			set("next_run", shared.FormatTime(t.next))
		}
	}
	return changes
}

func onceState(state store.State) string {
	switch {
	case state.Failures > 0:
		return "failed"
	case state.LastRun.Before(state.Through):
		return "running"
	}
	return "completed"
}
