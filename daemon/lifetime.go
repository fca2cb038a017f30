package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strconv"
	"strings"
	"time"

	"gaiad/instance"
	"gaiad/internal/beat"
	"gaiad/internal/epoch"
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
	pid, pidErr := wholeNumber("GAIA_DAEMON_EXIT_WITH_PID", 0, 1)
	minutes, minutesErr := wholeNumber("GAIA_DAEMON_IDLE_EXIT_MINUTES", defaultIdleExit, 0)
	if paths.IsDefault() {
		minutes = 0 // the idle exit is for scratch homes, which nobody comes back to stop
	}
	return lifetime{exitWithPID: pid, idleExit: epoch.Duration(60 * float64(minutes))}, errors.Join(pidErr, minutesErr)
}

func wholeNumber(variable string, fallback, least int) (int, error) {
	text := strings.TrimSpace(os.Getenv(variable))
	if text == "" {
		return fallback, nil
	}
	value, err := strconv.Atoi(text)
	if err != nil || value < least {
		return 0, fmt.Errorf("%s must be a whole number from %d, found %q; correct or unset it", variable, least, text)
	}
	return value, nil
}

// idleClock counts checks rather than time, so that a suspend is not taken for idleness.
type idleClock struct{ idleFor time.Duration }

// tick reports whether limit has passed with no use.
func (c *idleClock) tick(inUse bool, limit time.Duration) bool {
	if c.idleFor += lifetimeCheck; inUse {
		c.idleFor = 0
	}
	return limit > 0 && c.idleFor >= limit
}

func (d *daemon) watchLifetime(ctx context.Context, owner *instance.Owner, limits lifetime) {
	if limits.exitWithPID != 0 {
		d.background(func(ctx context.Context) { d.exitWith(ctx, limits.exitWithPID) })
	}
	var clock idleClock
	var memory memoryReturn
	published := d.record
	for checks := 1; ; checks++ {
		select {
		case <-beat.After(lifetimeCheck):
		case <-ctx.Done():
			return
		}
		if d.checkHome(ctx, owner) && checks%checksPerGAIALook == 0 {
			d.followGAIA(owner, &published)
		}
		worked := d.used.Swap(false) || d.busy()
		memory.tick(worked)
		if clock.tick(worked || (limits.idleExit > 0 && d.isWanted()), limits.idleExit) {
			d.end(ending{reason: "nobody has used this home for " + plain.Duration(limits.idleExit)})
		}
	}
}

// isWanted reports whether anything counts on the daemon while it has no work.
func (d *daemon) isWanted() bool {
	return d.hasClients() || d.clock().PendingJobs > 0 || d.openAIEnabled()
}

func (d *daemon) exitWith(ctx context.Context, pid int) {
	process, err := proc.Find(pid)
	if err == nil {
		err = process.Wait(ctx)
	}
	if err == nil || errors.Is(err, proc.ErrGone) {
		d.end(ending{reason: fmt.Sprintf("process %d, which GAIA_DAEMON_EXIT_WITH_PID names, has ended", pid)})
	}
}

// checkHome reports whether the home is still this daemon's.
func (d *daemon) checkHome(ctx context.Context, owner *instance.Owner) bool {
	repaired, err := owner.Check(ctx)
	switch {
	case errors.Is(err, instance.ErrEvicted):
		d.end(ending{reason: err.Error()})
	case errors.Is(err, instance.ErrRunning):
		d.end(ending{reason: err.Error(), keepLemonade: true})
	case err == nil && repaired:
		d.events.Warn("daemon.repaired", "", "instance.json was garbled, and has been written again")
	}
	return err == nil
}

// followGAIA publishes GAIA's version again after an upgrade.
func (d *daemon) followGAIA(owner *instance.Owner, published *instance.Record) {
	release, err := gaiapkg.Release(d.paths)
	if err != nil || release == published.GAIAVersion {
		return
	}
	d.events.Info("gaia.changed", "", "GAIA's version is now %s, and was %s", release, published.GAIAVersion)
	published.GAIAVersion = release
	_ = owner.Publish(*published) // the next check repairs the record
}

// memoryReturn gives memory back to the system after a burst of work. Go would take minutes over it.
type memoryReturn struct{ due int }

func (m *memoryReturn) tick(worked bool) {
	if worked {
		m.due = 2 // pooled buffers survive one collection
	} else if m.due > 0 {
		m.due--
		debug.FreeOSMemory()
	}
}
