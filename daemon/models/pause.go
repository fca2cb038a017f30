package models

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"gaiad/client"
	"gaiad/internal/clock"
	"gaiad/internal/hardware"
	"gaiad/internal/plain"
	"gaiad/internal/statefile"
)

var pauseFile = statefile.File[savedPause]{Name: "gaiad-pause.json", Format: 1}

type savedPause struct {
	Format int           `json:"format"`
	Pause  *client.Pause `json:"pause"`
}

// deferrals are the reasons for which background work waits.
type deferrals struct {
	mu      sync.Mutex // orders the changes, and guards the file. Readers take no lock
	pause   atomic.Pointer[client.Pause]
	battery atomic.Pointer[client.LowBattery]

	batteryRules batteryRules // only Restore and then WatchMachine use them
	preloadOwed  atomic.Bool
	preloadDue   chan struct{}
}

// Paused is nil unless there is a pause. It never waits.
func (m *Manager) Paused() *client.Pause { return m.deferrals.pause.Load() }

// LowBattery is nil unless background work waits for mains power. It never waits.
func (m *Manager) LowBattery() *client.LowBattery { return m.deferrals.battery.Load() }

// Deferral says why background work waits, and is empty if it does not. It never waits.
func (m *Manager) Deferral() client.WaitReason {
	switch {
	case m.Paused() != nil:
		return client.WaitPause
	case m.LowBattery() != nil:
		return client.WaitBattery
	}
	return ""
}

// Pause defers background work and unloads the models that are not in use. A length of 0 is until Resume.
func (m *Manager) Pause(length time.Duration, reason string) (client.Paused, error) {
	pause, err := m.beginPause(length, reason)
	if err != nil {
		return client.Paused{}, err
	}
	unloaded, inUse := m.giveBack(m.Life)
	m.LookSoon()
	return client.Paused{Pause: pause, Unloaded: append([]string{}, unloaded...), InUse: append([]string{}, inUse...)}, nil
}

func (m *Manager) beginPause(length time.Duration, reason string) (client.Pause, error) {
	m.deferrals.mu.Lock()
	defer m.deferrals.mu.Unlock()
	pause, span := client.Pause{Since: clock.Seconds(time.Now())}, "until it is resumed"
	if length > 0 {
		pause.Until, span = new(pause.Since+length.Seconds()), "for "+plain.Duration(length)
	}
	if err := pauseFile.Save(m.Paths, savedPause{pauseFile.Format, &pause}); err != nil {
		return pause, fmt.Errorf("cannot record the pause: %w", err)
	}
	m.setPauseLocked(&pause)
	m.Events.Info("daemon.paused", "", "gaiad is paused %s: %s", span, reason)
	return pause, nil
}

// Resume ends a pause. Deferred work then runs, and the kept models come back.
func (m *Manager) Resume(reason string) (client.Resumed, error) {
	m.deferrals.mu.Lock()
	defer m.deferrals.mu.Unlock()
	resumed := client.Resumed{WasPaused: m.Paused() != nil, LowBattery: m.LowBattery()}
	if !resumed.WasPaused {
		return resumed, nil
	}
	if err := pauseFile.Save(m.Paths, savedPause{Format: pauseFile.Format}); err != nil {
		return resumed, fmt.Errorf("cannot record the end of the pause: %w", err)
	}
	m.endPauseLocked(reason)
	return resumed, nil
}

// pauseLeft goes by the wall clock, so a pause also passes while the machine sleeps.
func pauseLeft(pause *client.Pause) (left time.Duration, ends bool) {
	if pause == nil || pause.Until == nil {
		return 0, false
	}
	return time.Until(clock.Time(*pause.Until)), true
}

func (m *Manager) endPauseIfOver() {
	m.deferrals.mu.Lock()
	defer m.deferrals.mu.Unlock()
	if left, ends := pauseLeft(m.Paused()); ends && left <= 0 {
		_ = pauseFile.Save(m.Paths, savedPause{Format: pauseFile.Format}) // the next daemon would find it over too
		m.endPauseLocked("the time of its pause is over")
	}
}

func (m *Manager) endPauseLocked(reason string) {
	m.Events.Info("daemon.resumed", "", "gaiad has resumed: %s", reason)
	m.deferrals.preloadOwed.Store(true)
	m.setPauseLocked(nil)
}

func (m *Manager) setPauseLocked(pause *client.Pause) {
	m.deferrals.pause.Store(pause)
	m.applyDeferralLocked()
}

func (m *Manager) applyDeferralLocked() {
	reason := m.Deferral()
	m.Broker.Defer(reason)
	if reason == "" && m.deferrals.preloadOwed.Swap(false) {
		signal(m.deferrals.preloadDue)
	}
}

// putsOffPreload reports whether background work is deferred, and then has Preload run again after that.
func (m *Manager) putsOffPreload() bool {
	m.deferrals.mu.Lock()
	defer m.deferrals.mu.Unlock()
	deferred := m.Deferral() != ""
	if deferred {
		m.deferrals.preloadOwed.Store(true)
	}
	return deferred
}

// restoreDeferrals comes before any background work.
func (m *Manager) restoreDeferrals() {
	saved, err := pauseFile.Recover(m.Paths)
	if err != nil {
		m.Events.Warn("daemon.lost", "", "cannot tell whether gaiad was paused: %v", err)
	}
	m.checkBattery(m.Life)
	if left, ends := pauseLeft(saved.Pause); saved.Pause == nil || (ends && left <= 0) {
		return
	}
	m.deferrals.mu.Lock()
	defer m.deferrals.mu.Unlock()
	m.setPauseLocked(saved.Pause)
	m.Events.Info("daemon.paused", "", "gaiad is still paused; `gaiad resume` ends that")
}

func (m *Manager) checkBattery(ctx context.Context) {
	rules, now := &m.deferrals.batteryRules, time.Now().Round(0) // the wall clock, so that it is read after a sleep
	if wait := rules.readAt.Sub(now); wait > time.Second && wait <= noBatteryCheckEvery {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, readingLimit)
	defer cancel()
	battery := hardware.ReadBattery(ctx)
	rules.observe(now, battery, m.settingsOrDefaults().LowBatteryPercent)
	var low *client.LowBattery
	if rules.low {
		low = &client.LowBattery{Percent: battery.Percent}
	}

	m.deferrals.mu.Lock()
	defer m.deferrals.mu.Unlock()
	switch was := m.deferrals.battery.Swap(low); {
	case was == nil && low != nil:
		m.Events.Info("battery.low", "", "the battery is at %s", low)
	case was != nil && low == nil:
		m.Events.Info("battery.fine", "", "background work no longer waits for mains power")
	default:
		return
	}
	m.applyDeferralLocked()
}

// signal never waits. The channel holds one signal.
func signal(to chan<- struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}
