package models

import (
	"maps"
	"slices"
	"time"

	"gaiad/internal/hardware"
)

const (
	// pauseLinger is how long a model that was loaded during a pause may be idle. It covers the steps of one answer.
	pauseLinger = 15 * time.Second

	batteryCheckEvery   = 30 * time.Second
	noBatteryCheckEvery = time.Hour
	// batterySlack keeps a low battery low while its reading wavers, as it does when the load falls.
	batterySlack = 5
)

// pauseRules decide which models a pause unloads. The zero value is for a pause that has just begun.
type pauseRules struct {
	begun bool
	first []string // the models that have been loaded since its beginning
}

func (r *pauseRules) due(seen *idleRules) []string {
	loaded := slices.Sorted(maps.Keys(seen.loaded))
	if !r.begun {
		r.begun, r.first = true, slices.Clone(loaded)
	}
	r.first = slices.DeleteFunc(r.first, func(name string) bool { return !slices.Contains(loaded, name) })
	return slices.DeleteFunc(loaded, func(name string) bool {
		return seen.loaded[name].busy || (!slices.Contains(r.first, name) && seen.idleFor(name) < pauseLinger)
	})
}

// unloaded has a model linger if it comes back, even before the next reading.
func (r *pauseRules) unloaded(name string) {
	r.first = slices.DeleteFunc(r.first, func(other string) bool { return other == name })
}

// batteryRules decide whether background work waits for mains power, and when to look again.
type batteryRules struct {
	low    bool
	readAt time.Time
}

// observe takes in a reading. A level of 0 is never.
func (r *batteryRules) observe(now time.Time, battery hardware.Battery, level int) {
	slack := 0
	if r.low {
		slack = batterySlack
	}
	r.low = level > 0 && battery.InUse && battery.Percent <= level+slack
	r.readAt = now.Add(noBatteryCheckEvery)
	if battery.Present {
		r.readAt = now.Add(batteryCheckEvery)
	}
}
