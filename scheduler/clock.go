package scheduler

import (
	"slices"
	"time"

	"gaiad/client"
	"gaiad/internal/tomledit"
	"gaiad/scheduler/internal/schedfile"
	"gaiad/scheduler/internal/store"
)

// This file holds the rules of time. Nothing in it reads a clock or a disk.

const (
	lateLimit  = time.Hour
	maxCounted = 100_000 // missed runs in one stretch
)

// timer walks through a schedule's due times, and decides on each one once.
type timer struct {
	following func(time.Time) time.Time // the due time after another, or zero
	next      time.Time                 // the first without a decision; zero if there is none
	since     time.Time                 // due times up to this passed with no scheduler running
	once      bool
}

// decision says what becomes of the due times that have come.
type decision struct {
	run     time.Time // zero if none is to run
	through time.Time // the last of them

	missed     int
	atLeast    bool
	lastMissed time.Time
	why        string
}

// arm sets a timer after whatever the file and the store say is dealt with, and after notBefore.
func arm(entry schedfile.Entry, state store.State, zone *time.Location, notBefore, since, now time.Time) timer {
	if entry.Once() {
		if fired(entry, state) {
			return timer{}
		}
		return timer{next: entry.At, once: true}
	}
	floor := latest(entry.CreatedAt, entry.ResumedAt, entry.MissedSince, entry.NextRun.Add(-time.Nanosecond), notBefore)
	if !entry.LastRun.Equal(state.LastRun) { // a run of ours can end after a due time that has no decision
		floor = latest(floor, entry.LastRun)
	}
	// The file's times only limit the counting: one that lies ahead may be from another cron.
	if floor.After(now) || (entry.MissedSince.IsZero() && state.Through.IsZero()) {
		floor = now
	}
	expr := entry.Expr // so that the timer does not keep a copy of the whole entry
	following := func(t time.Time) time.Time { return expr.Next(t, zone) }
	return timer{following: following, next: following(latest(floor, state.Through)), since: since}
}

// fired reports whether a one-time schedule has had its run.
func fired(entry schedfile.Entry, state store.State) bool {
	if state.Again { // the file can still say running, and GAIA may have run it since
		return entry.State == "completed" || entry.State == "failed"
	}
	return entry.Once() && (state.Through.Equal(entry.At) || (entry.State != "" && entry.State != "pending"))
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

func (t timer) due(now time.Time) bool { return !t.next.IsZero() && !t.next.After(now) }

// advance decides on the due times up to now, of which there must be one. busy means that a run is in progress.
func (t timer) advance(now time.Time, busy bool) (timer, decision) {
	if t.once {
		return timer{}, decision{run: t.next, through: t.next}
	}
	var d decision
	for t.due(now) {
		if d.missed == maxCounted+1 { // one more, as the last may yet run
			t.next = t.nearEnd(now)
		}
		d.missed++
		d.lastMissed, d.through, t.next = d.through, t.next, t.following(t.next)
	}
	switch {
	case !d.through.After(t.since):
		d.lastMissed, d.why = d.through, "no scheduler was running"
	case now.Sub(d.through) > lateLimit:
		d.lastMissed, d.why = d.through, "it was over an hour late, after a sleep or a change of the clock"
	case busy:
		d.lastMissed, d.why = d.through, "its last run was still going"
	default:
		d.run, d.why = d.through, "several came due at once, and only the latest runs"
		d.missed--
	}
	d.missed, d.atLeast = min(d.missed, maxCounted), d.missed > maxCounted
	return t, d
}

// defers reports whether a due time waits. Someone chose the time of a one-time schedule, so a low battery does not move it.
func defers(reason client.WaitReason, once bool) bool {
	return reason == client.WaitPause || (reason == client.WaitBattery && !once)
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

// applyDecision records a decision in a schedule's state.
func applyDecision(entry schedfile.Entry, state store.State, d decision) store.State {
	state.Through, state.Again, state.Deferred = d.through, false, time.Time{}
	if d.missed > 0 {
		earlier := unsynced(entry, state)
		state.Unsynced = store.Unsynced{
			Base: entry.MissedCount, Count: earlier.Count + d.missed, AtLeast: earlier.AtLeast || d.atLeast, Last: d.lastMissed,
		}
	}
	return state
}

// unsynced is the missed runs that the file's counter does not show yet.
func unsynced(entry schedfile.Entry, state store.State) store.Unsynced {
	if entry.MissedCount != state.Unsynced.Base {
		return store.Unsynced{}
	}
	return state.Unsynced
}

// updates lists where an entry is behind our store, which is written first. With them made, GAIA
// could take over and neither repeat nor miscount a run. t is nil unless we fire the entry.
func updates(entry schedfile.Entry, state store.State, t *timer, running bool, now time.Time) (changes []tomledit.Change) {
	set := func(key string, value any) {
		changes = append(changes, tomledit.Change{Path: entry.Key(key), Value: value})
	}
	outdated := entry.LastRun.Before(state.LastRun) || entry.LastRun.After(now) // from before the clock was set back
	if outdated && !state.LastRun.IsZero() && !state.LastRun.Equal(entry.LastRun) {
		set("last_run", schedfile.FormatTime(state.LastRun))
	}
	if misses := unsynced(entry, state); misses.Count > 0 {
		set("missed_count", misses.Base+misses.Count)
		set("last_missed", schedfile.FormatTime(misses.Last))
		if misses.AtLeast {
			set("missed_at_least", true)
		}
	}
	if entry.Once() {
		overtaken := state.Again && fired(entry, state)
		if word := onceState(state, running); state.Through.Equal(entry.At) && word != entry.State && !overtaken {
			set("state", word)
		}
	} else if t != nil {
		if entry.MissedSince.IsZero() {
			set("missed_since", schedfile.FormatTime(now))
		}
		if !t.next.IsZero() && !t.next.Equal(entry.NextRun) {
			set("next_run", schedfile.FormatTime(t.next))
		}
	}
	return changes
}

// onceState is in GAIA's words, which have none for a run that was interrupted.
func onceState(state store.State, running bool) string {
	answered := !state.LastRun.Before(state.Through)
	switch {
	case state.Again:
		return "pending"
	case running && !answered:
		return "running"
	case state.Failures > 0 || !answered:
		return "failed"
	}
	return "completed"
}
