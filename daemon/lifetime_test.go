package daemon

import (
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"gaiad/internal/home"
	"gaiad/internal/testkit"
)

func TestOnlyAScratchHomeExitsAfterTwoIdleHours(t *testing.T) {
	t.Setenv("GAIA_DAEMON_IDLE_EXIT_MINUTES", "")
	user := t.TempDir()
	for host, want := range map[string]time.Duration{filepath.Join(".gaia", "host"): 0, "scratch": 2*time.Hour + time.Minute} {
		limits, err := readLifetime(home.Paths{User: user, Host: filepath.Join(user, host)})
		testkit.Check(t, err)
		var clock idleClock
		var exitedAt time.Duration
		for now := lifetimeCheck; now < 24*time.Hour && exitedAt == 0; now += lifetimeCheck {
			if clock.tick(now == time.Minute, limits.idleExit) {
				exitedAt = now
			}
		}
		testkit.Equal(t, host+", last used after a minute, exits after", exitedAt, want)
	}
}

func TestMemoryIsReturnedOnlyWhileIdle(t *testing.T) {
	var memory memoryReturn
	collections := func(checks int, worked bool) uint32 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		for range checks {
			memory.tick(worked)
		}
		runtime.ReadMemStats(&after)
		return after.NumForcedGC - before.NumForcedGC
	}
	testkit.Equal(t, "during work", collections(30, true), 0)
	testkit.Equal(t, "right after it", collections(2, false), 2)
	testkit.Equal(t, "in the next minute", collections(30, false), 3)
}
