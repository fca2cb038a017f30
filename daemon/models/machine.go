package models

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"gaiad/client"
	"gaiad/internal/clock"
	"gaiad/internal/hardware"
	"gaiad/internal/modelid"
	"gaiad/internal/modelserver"
	"gaiad/internal/plain"
)

const (
	memoryCheckEvery = 3 * time.Second // while a model is loaded
	// lookGap keeps a stream of requests that load nothing here from causing a reading each.
	lookGap = 500 * time.Millisecond
)

// machineWatch is what the rules of a pause and of memory pressure remember.
type machineWatch struct {
	wake   chan struct{}
	loaded atomic.Bool              // a model was, at the last reading
	absent atomic.Pointer[[]string] // the kept models that have given way to other programs

	mu       sync.Mutex // guards the rest, from a reading to the end of its unloads
	seen     idleRules
	pressure pressureRules
	pause    pauseRules
	pauseOf  *client.Pause // the one that those rules are for
}

// LookSoon tells WatchMachine that a model may have been loaded. It never waits.
func (m *Manager) LookSoon() { signal(m.machine.wake) }

// WatchMachine gives the machine back to its owner in a pause, under memory pressure and on a low battery, until ctx ends.
// It reads no memory while no model is loaded or waits for room.
func (m *Manager) WatchMachine(ctx context.Context) {
	for woken := true; ctx.Err() == nil; woken = m.awaitLook(ctx) {
		m.endPauseIfOver()
		m.checkBattery(ctx)
		if woken || m.machine.loaded.Load() || len(m.awaitingRoom()) > 0 {
			m.giveBack(ctx)
		}
		if woken {
			_ = clock.Sleep(ctx, lookGap)
		}
	}
}

func (m *Manager) awaitLook(ctx context.Context) (woken bool) {
	period, wake := idleCheckEvery, m.machine.wake
	if m.machine.loaded.Load() {
		period, wake = memoryCheckEvery, nil
	}
	wait := time.Until(clock.NextTick(time.Now(), period))
	if left, ends := pauseLeft(m.Paused()); ends {
		wait = min(wait, left)
	}
	select {
	case <-wake:
		return true
	case <-time.After(wait):
	case <-ctx.Done():
	}
	return false
}

func (m *Manager) awaitingRoom() []string {
	if absent := m.machine.absent.Load(); absent != nil {
		return *absent
	}
	return nil
}

// giveBack takes a reading and acts on it. In a pause, it returns the models that it has unloaded and those that are left.
func (m *Manager) giveBack(ctx context.Context) (unloaded, left []string) {
	w := &m.machine
	w.mu.Lock()
	defer w.mu.Unlock()
	health, _, err := m.ownHealth(ctx)
	if err != nil {
		return nil, nil // it is busy, and the next reading is soon
	}
	kept := m.keptKeys()
	if arrived := w.observe(health.Loaded, kept); arrived {
		m.Events.Routine("memory.noted", "", "noted how much memory other programs use, with models loaded: %d", len(health.Loaded))
	}
	if pause := m.Paused(); pause != nil {
		unloaded, left = m.unloadForPause(ctx, pause, health.Loaded)
	} else {
		m.relievePressure(ctx, kept)
	}
	w.loaded.Store(len(health.Loaded) > 0)
	w.absent.Store(new(slices.Collect(maps.Keys(w.pressure.absent))))
	return unloaded, left
}

func (w *machineWatch) observe(loaded []modelserver.LoadedModel, kept []string) (arrived bool) {
	now := time.Now()
	w.seen.observe(now, loaded, nil)
	footprints, worked := map[string]footprint{}, false
	for _, model := range loaded {
		name := modelid.Key(model.Name)
		footprints[name] = footprint{pid: model.PID, bytes: hardware.MemoryTakenBy(model.PID), onGPU: model.Device == "gpu"}
		worked = worked || w.seen.idleFor(name) == 0
	}
	maps.DeleteFunc(w.pressure.absent, func(name string, _ *absence) bool { return !slices.Contains(kept, name) })
	var gauges []hardware.Gauge
	if len(loaded)+len(w.pressure.absent) > 0 {
		gauges = hardware.ReadGauges()
	}
	return w.pressure.observe(now, gauges, footprints, worked)
}

func (m *Manager) unloadForPause(ctx context.Context, pause *client.Pause, loaded []modelserver.LoadedModel) (unloaded, left []string) {
	w := &m.machine
	if w.pauseOf != pause {
		w.pause, w.pauseOf = pauseRules{}, pause
	}
	due := w.pause.due(&w.seen)
	for _, model := range loaded {
		name := modelid.Key(model.Name)
		if slices.Contains(due, name) && m.Paused() != nil && m.unloadIfFree(ctx, name, "gaiad is paused") {
			w.pause.unloaded(name)
			unloaded = append(unloaded, modelid.Bare(model.Name))
		} else {
			left = append(left, modelid.Bare(model.Name))
		}
	}
	return unloaded, left
}

// relievePressure unloads at most one model, as that may be enough.
func (m *Manager) relievePressure(ctx context.Context, kept []string) {
	rules := &m.machine.pressure
	short, models := rules.shortage(&m.machine.seen, kept)
	if len(models) == 0 || m.clientHoldsLease() {
		return
	}
	var pids []int
	for _, model := range rules.loaded {
		pids = append(pids, model.pid)
	}
	if m.Lemonade.HasOtherModel(ctx, pids) {
		return // the growth may be a model that is still being loaded
	}
	reason := fmt.Sprintf("other programs have taken %s more, and %s has only %s of its %s left",
		plain.Bytes(short.growth), short.Name, plain.Bytes(short.Available), plain.Bytes(short.Total))
	for _, name := range models {
		if !m.unloadIfFree(ctx, name, reason) {
			continue
		}
		if slices.Contains(kept, name) {
			rules.gaveWay(name, short)
		}
		return
	}
}
