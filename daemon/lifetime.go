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
	"gaiad/internal/home"
	"gaiad/internal/plain"
	"gaiad/internal/proc"
)

const (
	lifetimeCheck   = 2 * time.Second
	defaultIdleExit = 120 // minutes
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
	for {
		select {
		case <-beat.After(lifetimeCheck):
		case <-ctx.Done():
			return
		}
		d.checkHome(ctx, owner)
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

func (d *daemon) checkHome(ctx context.Context, owner *instance.Owner) {
	switch repaired, err := owner.Check(ctx); {
	case errors.Is(err, instance.ErrEvicted):
		d.end(ending{reason: err.Error()})
	case errors.Is(err, instance.ErrRunning):
		d.end(ending{reason: err.Error(), keepLemonade: true})
	case err == nil && repaired:
		d.events.Warn("daemon.repaired", "", "instance.json was garbled, and has been written again")
	}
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
