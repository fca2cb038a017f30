package daemon

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"gaiad/instance"
	"gaiad/internal/clock"
	"gaiad/internal/envvar"
	"gaiad/internal/gaiapkg"
	"gaiad/internal/home"
	"gaiad/internal/plain"
	"gaiad/internal/proc"
)

const (
	lifetimeCheck     = 2 * time.Second
	checksPerGAIALook = 5
	defaultIdleExit   = 120 // minutes
)

// lifetime is what, besides a request or a signal, makes the daemon exit.
type lifetime struct {
	exitWithPID int           // 0 for none
	idleExit    time.Duration // 0 for never
}

func readLifetime(paths home.Paths) (lifetime, error) {
	pid, pidErr := envvar.Int("GAIA_DAEMON_EXIT_WITH_PID", 0, 1)
	minutes, minutesErr := envvar.Int("GAIA_DAEMON_IDLE_EXIT_MINUTES", defaultIdleExit, 0)
	if paths.IsDefault() {
		minutes = 0 // the idle exit is for scratch homes, which nobody comes back to stop
	}
	return lifetime{exitWithPID: pid, idleExit: clock.Duration(60 * float64(minutes))}, errors.Join(pidErr, minutesErr)
}

// idleClock counts checks rather than time, so that a suspend is not taken for idleness.
type idleClock struct{ idleFor time.Duration }

// tick reports whether limit has passed with no use.
func (c *idleClock) tick(inUse bool, limit time.Duration) bool {
	c.idleFor += lifetimeCheck
	if inUse {
		c.idleFor = 0
	}
	return limit > 0 && c.idleFor >= limit
}

// lifetimeWatcher asks for a stop when the daemon has lost its home or its purpose.
type lifetimeWatcher struct {
	*daemon
	limits lifetime
	owner  *instance.Owner
}

func (w lifetimeWatcher) run(ctx context.Context) {
	var exitWith sync.WaitGroup
	defer exitWith.Wait()
	if pid := w.limits.exitWithPID; pid != 0 {
		exitWith.Go(func() { w.exitWith(ctx, pid) })
	}
	var idle idleClock
	published := w.record
	for checks := 1; clock.AwaitTick(ctx, lifetimeCheck); checks++ {
		if w.checkHome(ctx) {
			w.followState()
			if checks%checksPerGAIALook == 0 {
				w.followGAIA(&published)
			}
		}
		worked := w.used.Swap(false) || w.busy()
		if idle.tick(worked || (w.limits.idleExit > 0 && w.wanted()), w.limits.idleExit) {
			w.shutdown.request(stopRequest{reason: "nobody has used this home for " + plain.Duration(w.limits.idleExit)})
		}
	}
}

func (w lifetimeWatcher) exitWith(ctx context.Context, pid int) {
	process, err := proc.Find(pid)
	if err == nil {
		err = process.Wait(ctx)
	}
	if err == nil || errors.Is(err, proc.ErrGone) {
		w.shutdown.request(stopRequest{reason: fmt.Sprintf("process %d, which GAIA_DAEMON_EXIT_WITH_PID names, has ended", pid)})
	}
}

// checkHome reports whether the home is still this daemon's.
func (w lifetimeWatcher) checkHome(ctx context.Context) bool {
	repaired, err := w.owner.Check(ctx)
	switch {
	case errors.Is(err, instance.ErrEvicted):
		w.shutdown.request(stopRequest{reason: err.Error()})
	case errors.Is(err, instance.ErrRunning):
		w.shutdown.request(stopRequest{reason: err.Error(), keepLemonade: true})
	case err == nil && repaired:
		w.events.Warn("daemon.repaired", "", "instance.json was garbled, and has been written again")
	}
	return err == nil
}

// followGAIA publishes GAIA's version again after an upgrade.
func (w lifetimeWatcher) followGAIA(published *instance.Record) {
	release, err := gaiapkg.Release(w.paths)
	if err != nil || release == published.GAIAVersion {
		return
	}
	w.events.Info("gaia.changed", "", "GAIA's version is now %s, and was %s", release, published.GAIAVersion)
	published.GAIAVersion = release
	_ = w.owner.Publish(*published) // the next check repairs the record
}
