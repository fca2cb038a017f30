package instance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"gaiad/internal/clock"
	"gaiad/internal/fault"
	"gaiad/internal/filelock"
	"gaiad/internal/home"
	"gaiad/internal/logfile"
	"gaiad/internal/proc"
	"gaiad/internal/secret"
)

const (
	launchLock     = "launch.lock" // orders our own launchers; GAIA's instance.lock may be held by our parent
	startLimit     = 60 * time.Second
	forceStopGrace = 5 * time.Second
	withdrawLimit  = 5 * time.Second
)

// A Launcher sets a daemon going. If it can tell when that daemon exits, it reports so on the channel.
type Launcher func(ctx context.Context) (exited <-chan error, err error)

// Spawn launches program as a detached daemon that inherits none of our pipes.
func Spawn(paths home.Paths, program string) Launcher {
	return func(context.Context) (<-chan error, error) {
		log, err := logfile.Append(paths.Log())
		if err != nil {
			return nil, fault.Errorf("cannot open the daemon's log: %w", err).
				Fix("fix the folder's permissions")
		}
		defer log.Close()
		cmd := exec.Command(program, "serve", "-m", proc.DaemonModule) //nolint:noctx // it must outlive the caller
		cmd.Env = secret.Without(secret.WithoutInternal(os.Environ()), "GAIA_HOST_CUSTODY_URL", "GAIA_MODEL_BROKER_URL")
		cmd.Stdout, cmd.Stderr = log, log
		if err := proc.StartDetached(cmd); err != nil {
			return nil, fmt.Errorf("cannot run %s: %w", program, err)
		}
		exited := make(chan error, 1)
		go func() { exited <- cmd.Wait() }()
		return exited, nil
	}
}

// Start returns the home's daemon, launching one if none runs. A hung one is replaced; a busy one is not.
func Start(ctx context.Context, paths home.Paths, launch Launcher) (record Record, launched bool, err error) {
	record, err = findOrEndHung(ctx, paths)
	if !errors.Is(err, ErrNotRunning) {
		return record, false, err
	}
	if err := paths.MakeHost(); err != nil {
		return Record{}, false, err
	}
	turn, err := filelock.Wait(ctx, paths.InHost(launchLock), handoverLimit+startLimit)
	if err != nil {
		return Record{}, false, fmt.Errorf("cannot start gaiad: %w", err)
	}
	defer turn.Release()

	record, err = awaitHandover(ctx, paths)
	if !errors.Is(err, ErrNotRunning) {
		return record, false, err
	}
	if err := forceStop(record); err != nil {
		return Record{}, false, err
	}
	_, logEnd, _ := logfile.LastLines(paths.Log(), 0)
	exited, err := launch(ctx)
	if err != nil {
		return Record{}, false, err
	}
	record, err = awaitAnswer(ctx, paths, exited)
	if errors.Is(err, ErrNotRunning) {
		err = fmt.Errorf("gaiad did not start: %s", loggedSince(paths, logEnd))
	}
	return record, true, err
}

// findOrEndHung is Await, but ends a daemon that has been silent for two minutes.
func findOrEndHung(ctx context.Context, paths home.Paths) (Record, error) {
	record, err := Await(ctx, paths)
	if !errors.Is(err, ErrBusy) || busyFor(paths, record.PID) < hungAfter {
		return record, err
	}
	return record, cmp.Or(forceStop(record), ErrNotRunning)
}

// awaitHandover waits while a daemon that is starting or stopping holds the lifetime lock.
func awaitHandover(ctx context.Context, paths home.Paths) (Record, error) {
	var seen Record
	for began, since := time.Now(), time.Now(); ; {
		record, err := Find(ctx, paths)
		if !errors.Is(err, ErrNotRunning) || time.Since(began) > handoverLimit {
			return record, err
		}
		if _, visible := record.process(); visible || record != seen || record.PID == 0 {
			seen, since = record, time.Now()
		}
		// Whoever takes the lock withdraws a dead daemon's record, so this one's daemon lives where we cannot see it.
		if time.Since(since) > withdrawLimit {
			return record, unreachable(record)
		}
		lock, err := filelock.Wait(ctx, paths.InHost(lifetimeLock), 20*time.Millisecond)
		if err == nil {
			lock.Release()
			return record, ErrNotRunning
		}
		if !errors.Is(err, filelock.ErrHeld) {
			return record, err
		}
	}
}

func awaitAnswer(ctx context.Context, paths home.Paths, exited <-chan error) (Record, error) {
	for waited := range clock.Poll(ctx, 50*time.Millisecond) {
		select {
		case <-exited:
			return Find(ctx, paths) // it may have exited in favour of one that a GAIA client started
		default:
		}
		record, err := Find(ctx, paths)
		if waited > startLimit || (!errors.Is(err, ErrNotRunning) && !errors.Is(err, ErrBusy)) {
			return record, err
		}
	}
	return Record{}, ctx.Err()
}

// loggedSince is what the daemon logged after offset.
func loggedSince(paths home.Paths, offset int64) string {
	_, end, _ := logfile.LastLines(paths.Log(), 0)
	words := strings.TrimSpace(logfile.Tail(paths.Log(), min(max(end-offset, 0), 2000)))
	if words == "" {
		return "it logged nothing; run `gaiad serve` to see why"
	}
	return strings.TrimPrefix(words, "gaiad: ")
}

// forceStop ends the record's daemon by force. A pid that is not provably that daemon is left alone.
// Its sidecars die with it or are found in the pid file, and its Lemonade is taken over.
func forceStop(record Record) error {
	daemon, proven := record.process()
	if !proven {
		return nil
	}
	return proc.Stop(forceStopGrace, daemon)
}
