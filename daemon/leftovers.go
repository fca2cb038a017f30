package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"gaiad/instance"
	"gaiad/internal/events"
	"gaiad/internal/home"
	"gaiad/internal/resume"
	"gaiad/lemonade"
	"gaiad/sidecars"
)

// ErrLemonadeSurvived marks a stop that ended everything but Lemonade.
var ErrLemonadeSurvived = errors.New("Lemonade did not stop")

// StopLeftovers ends what a daemon that died has left running in the home: its sidecars and Lemonade.
// It does nothing if a daemon has the home, since they are then that daemon's.
func StopLeftovers(ctx context.Context, paths home.Paths) (stoppedLemonade bool, err error) {
	var survivors error
	if _, err := os.Stat(paths.Host); err == nil {
		owner, err := instance.Claim(ctx, paths)
		if errors.Is(err, instance.ErrRunning) {
			return false, nil
		}
		if err != nil {
			return false, err
		}
		defer owner.Release()
		if stale, err := instance.Read(paths); err == nil {
			instance.Withdraw(paths, stale.PID)
		}
		_, _ = resume.Take(paths) // a stop brings no agent back
		survivors = sidecars.Reap(ctx, paths, events.NewJournal(io.Discard))
	}
	stoppedLemonade, err = lemonade.Standalone(paths).StopLeftover(ctx)
	if err != nil && survivors == nil {
		return false, fmt.Errorf("%w: %w", ErrLemonadeSurvived, err)
	}
	return stoppedLemonade, errors.Join(survivors, err)
}
