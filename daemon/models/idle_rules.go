package models

import (
	"maps"
	"slices"
	"time"

	"gaiad/broker"
	"gaiad/internal/modelid"
	"gaiad/internal/modelserver"
)

const (
	// quietTime is how long a kept model's replacement has to be unused before the kept one comes back.
	quietTime = time.Minute
	// suspendGap between two readings shows that the machine slept. That time is not idle time.
	suspendGap = time.Minute
)

// idleRules decide which models to unload and which to bring back. They are told the time, and touch nothing.
type idleRules struct {
	now     time.Time
	loaded  map[string]usage
	missing map[string]time.Time // since when each kept model has not been loaded
}

type usage struct {
	lastUse   string // only compared
	busy      bool
	idleSince time.Time
}

// observe takes in a reading. Work that was in flight at the one before may have ended only just now.
func (r *idleRules) observe(now time.Time, loaded []modelserver.LoadedModel, kept []string) {
	asleep := now.Sub(r.now)
	if asleep <= suspendGap {
		asleep = 0
	}
	before, missing := r.loaded, r.missing
	r.now, r.loaded, r.missing = now, map[string]usage{}, map[string]time.Time{}
	for _, model := range loaded {
		name := modelid.Key(model.Name)
		seen := usage{lastUse: string(model.LastUse), busy: model.Busy || model.Streaming, idleSince: now}
		if old, known := before[name]; known && old.lastUse == seen.lastUse && !old.busy && !seen.busy {
			seen.idleSince = old.idleSince.Add(asleep)
		}
		r.loaded[name] = seen
	}
	for _, name := range kept {
		if _, isLoaded := r.loaded[name]; isLoaded {
			continue
		}
		r.missing[name] = now
		if since, known := missing[name]; known {
			r.missing[name] = since
		}
	}
}

func (r *idleRules) idleFor(name string) time.Duration { return r.now.Sub(r.loaded[name].idleSince) }

// expired lists the models that have been idle for their time. A limit of 0 is never.
func (r *idleRules) expired(kept []string, limitOf func(name string) time.Duration) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.loaded)), func(name string) bool {
		return slices.Contains(kept, name) || limitOf(name) == 0 || r.idleFor(name) < limitOf(name)
	})
}

// deadlines says when each idle model will have expired, if it stays unused.
func (r *idleRules) deadlines(limitOf func(name string) time.Duration) map[string]time.Time {
	deadlines := map[string]time.Time{}
	for name, seen := range r.loaded {
		if !seen.busy && limitOf(name) > 0 {
			deadlines[name] = seen.idleSince.Add(limitOf(name))
		}
	}
	return deadlines
}

// displaced lists the kept models that have been missing for a while.
func (r *idleRules) displaced() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.missing)), func(name string) bool { return r.now.Sub(r.missing[name]) < quietTime })
}

// roomFor says whether a kept model can come back, and which models have to go first. It never takes the place of another kept one.
func (r *idleRules) roomFor(name string, kept []string, server broker.Survey) (unload []string, possible bool) {
	wanted := server.Kind(name)
	mayGo := func(other string) bool {
		_, seen := r.loaded[other]
		return seen && !slices.Contains(kept, other) && r.idleFor(other) >= quietTime
	}
	var pool []string
	for _, other := range server.Loaded {
		kind := server.Kind(other.Name)
		if kind.Pool == wanted.Pool {
			pool = append(pool, other.Name)
		} else if kind.NPU && wanted.NPU && !mayGo(other.Name) {
			return nil, false
		}
	}
	if len(pool) < max(server.Places[wanted.Pool], 1) {
		return nil, wanted.Pool != ""
	}
	if i := slices.IndexFunc(pool, mayGo); i >= 0 {
		return pool[i : i+1], true
	}
	return nil, false
}

// postpone puts off the next try at a kept model that has failed to load.
func (r *idleRules) postpone(name string, by time.Duration) { r.missing[name] = r.now.Add(by) }
