package models

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"gaiad/internal/hardware"
)

const (
	// shortageTime is how long memory has to be short before a model goes, and before the next one does.
	shortageTime = 3 * time.Second
	// reliefTime is how long there has to be room for a kept model before it comes back.
	reliefTime = 5 * time.Minute
)

// lowMark is the available memory below which a gauge is low.
func lowMark(gauge hardware.Gauge) int64 { return min(gauge.Total/10, 2<<30) }

// leastGrowth is how much more other programs have to use to be the cause of that.
func leastGrowth(gauge hardware.Gauge) int64 { return min(gauge.Total/20, 256<<20) }

// footprint is what a loaded model takes.
type footprint struct {
	pid   int
	bytes int64 // of the machine's memory, as far as its process shows that
	onGPU bool
}

// pressureRules decide which model gives way when other programs need memory. They are told the readings and the time.
//
// A gauge is short if it is low, and other programs' use has grown since a model was last loaded. So a model that
// fills the machine by itself stays, and so does one that a person loads in spite of a shortage: nothing flaps.
type pressureRules struct {
	now    time.Time
	loaded map[string]footprint
	levels map[gaugeID]level
	absent map[string]*absence // the kept models that have given way
}

type gaugeID struct {
	name string
	card int
}

// level is a gauge and its recent past.
type level struct {
	hardware.Gauge
	others     int64 // what is used, less the models' footprints
	growth     int64 // of that
	excused    int64 // growth that came while a model worked, and may be its own
	shortSince time.Time
}

type absence struct {
	gauge     gaugeID
	before    level // when the model was unloaded
	bytes     int64 // what it took
	measured  bool
	roomSince time.Time
}

// observe takes in a reading. worked says that a model has been at work since the last one.
// It reports whether a model has been loaded, from which growth is counted anew.
func (r *pressureRules) observe(now time.Time, gauges []hardware.Gauge, loaded map[string]footprint, worked bool) (arrived bool) {
	var ours int64
	for name, model := range loaded {
		old, known := r.loaded[name]
		ours, arrived = ours+model.bytes, arrived || !known || old.pid != model.pid
	}
	left, before := len(loaded) < len(r.loaded), r.levels
	r.now, r.loaded, r.levels = now, loaded, map[gaugeID]level{}
	for _, gauge := range gauges {
		id, next := gaugeID{gauge.Name, gauge.Card}, level{Gauge: gauge, others: gauge.Total - gauge.Available}
		if gauge.Card == 0 {
			next.others -= ours
		}
		if old, known := before[id]; known && !arrived {
			next.follow(old, now, worked, left)
		}
		r.levels[id] = next
	}
	for name, away := range r.absent {
		if _, back := loaded[name]; back || away.relieved(now, r.levels[away.gauge]) {
			delete(r.absent, name)
		}
	}
	return arrived
}

// follow carries the growth on. What a model takes of a GPU is in no footprint, so a change that may be its doing does not count.
func (l *level) follow(old level, now time.Time, worked, modelLeft bool) {
	change, excuse := l.others-old.others, int64(0)
	if modelLeft {
		change = 0
	}
	if worked && change > 0 {
		excuse = min(change, l.Total/10-old.excused)
	}
	l.growth, l.excused = max(old.growth+change-excuse, 0), old.excused+excuse
	if l.Available < lowMark(l.Gauge) && l.growth >= leastGrowth(l.Gauge) {
		l.shortSince = cmp.Or(old.shortSince, now)
	}
	if modelLeft && !l.shortSince.IsZero() {
		l.shortSince = now
	}
}

// relieved wants room for the model and a margin, or else as much room as there was before the shortage.
func (a *absence) relieved(now time.Time, present level) bool {
	if !a.measured {
		a.bytes, a.measured = max(a.bytes, present.Available-a.before.Available), true
	}
	margin := min(2*lowMark(a.before.Gauge), a.before.Available+a.before.growth-leastGrowth(a.before.Gauge)/2)
	if present.Total > 0 && present.Available < a.bytes+margin {
		a.roomSince = time.Time{}
		return false
	}
	a.roomSince = cmp.Or(a.roomSince, now)
	return now.Sub(a.roomSince) >= reliefTime
}

// shortage returns a gauge that has been short for a while, and the idle models that take of it: unkept and longest idle first.
func (r *pressureRules) shortage(seen *idleRules, kept []string) (short level, models []string) {
	isKept := func(name string) int { return min(slices.Index(kept, name)+1, 1) }
	for _, short = range r.levels {
		if short.shortSince.IsZero() || r.now.Sub(short.shortSince) < shortageTime {
			continue
		}
		models = slices.DeleteFunc(slices.Sorted(maps.Keys(r.loaded)), func(name string) bool {
			return seen.idleFor(name) == 0 || (short.Card > 0 && !r.loaded[name].onGPU)
		})
		slices.SortStableFunc(models, func(a, b string) int {
			return cmp.Or(cmp.Compare(isKept(a), isKept(b)), cmp.Compare(seen.idleFor(b), seen.idleFor(a)))
		})
		if len(models) > 0 {
			break
		}
	}
	return short, models
}

// gaveWay keeps a kept model away until there is room for it.
func (r *pressureRules) gaveWay(name string, short level) {
	away := &absence{gauge: gaugeID{short.Name, short.Card}, before: short}
	if short.Card == 0 {
		away.bytes = r.loaded[name].bytes
	}
	if r.absent == nil {
		r.absent = map[string]*absence{}
	}
	r.absent[name] = away
}
