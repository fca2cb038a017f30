package instance

import (
	"context"
	"errors"
	"os"
	"time"

	"gaiad/internal/filelock"
	"gaiad/internal/home"
	"gaiad/internal/proc"
)

// Stop has ask request the daemon's exit, waits for that, and forces it if the request fails or takes
// longer than any stop should plus extra. It returns the daemon's pid, or 0 if none was running.
func Stop(ctx context.Context, paths home.Paths, extra time.Duration, ask func(context.Context, Record) error) (pid int, err error) {
	record, err := Find(ctx, paths)
	answers := err == nil
	_, visible := record.process()
	if _, statErr := os.Stat(paths.InHost(lifetimeLock)); errors.Is(err, ErrNotRunning) && !visible && statErr == nil {
		// It may be starting, about to repair its record, or in another pid namespace.
		record, err = awaitHandover(ctx, paths)
		answers = err == nil
	}
	if errors.Is(err, errUnreachable) || errors.Is(err, errUnreadable) {
		return 0, err
	}
	daemon, proven := record.process()
	if entry, err := proc.Find(record.PID); answers && err == nil {
		daemon = entry.Process // it named its pid to the holder of its token
	} else if !proven {
		return 0, ctx.Err()
	}

	asking, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if ask(asking, record) == nil || isStopping(paths, err) {
		waiting, cancel := context.WithTimeout(ctx, handoverLimit+extra)
		defer cancel()
		_ = daemon.Wait(waiting)
	}
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	return record.PID, proc.Stop(forceStopGrace, daemon)
}

// isStopping recognises a gaiad that has closed its port, and is waiting for Lemonade to end.
func isStopping(paths home.Paths, findErr error) bool {
	return errors.Is(findErr, ErrNotRunning) && filelock.IsHeld(paths.InHost(lifetimeLock))
}
