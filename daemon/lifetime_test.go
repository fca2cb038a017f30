package daemon

import (
	"path/filepath"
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
