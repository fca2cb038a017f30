package instance

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"gaiad/internal/clock"
	"gaiad/internal/fault"
	"gaiad/internal/filelock"
	"gaiad/internal/home"
	"gaiad/internal/loopback"
	"gaiad/internal/safefile"
	"gaiad/internal/secret"
)

// ErrRunning means that another daemon serves the home.
var ErrRunning = errors.New("another daemon is running")

// handoverLimit is how long a daemon that is starting or stopping may hold the lock without answering.
const handoverLimit = 45 * time.Second

// Owner is the one daemon's hold on its home. It is safe for concurrent use.
type Owner struct {
	paths home.Paths

	mu        sync.Mutex // guards the rest, and the writing of instance.json
	lock      *filelock.Lock
	record    Record
	published os.FileInfo
}

// Claim takes the lifetime lock, or returns ErrRunning. It never touches instance.lock,
// which GAIA's clients hold while they wait for us.
func Claim(ctx context.Context, paths home.Paths) (*Owner, error) {
	if err := paths.MakeHost(); err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(handoverLimit); ; {
		lock, lockErr := filelock.Wait(ctx, paths.InHost(lifetimeLock), 50*time.Millisecond)
		if lockErr != nil && !errors.Is(lockErr, filelock.ErrHeld) {
			return nil, lockErr
		}
		// Look even with the lock in hand: GAIA's own daemon does not take it.
		other, err := Find(ctx, paths)
		if !errors.Is(err, ErrNotRunning) {
			if lockErr == nil {
				lock.Release()
			}
			if errors.Is(err, errUnreadable) {
				return nil, err
			}
			return nil, errors.Join(ctx.Err(), fmt.Errorf("%w (pid %d)", ErrRunning, other.PID))
		}
		if lockErr == nil {
			if _, lives := other.process(); !lives && other.PID != 0 {
				Withdraw(paths, other.PID)
			}
			return &Owner{paths: paths, lock: lock}, nil
		}
		if time.Now().After(deadline) {
			return nil, fault.Errorf("%w, yet no daemon answers", lockErr).
				Fix("run `gaiad stop`, then start again")
		}
	}
}

// NewRecord describes this process, serving on port with a new token.
func NewRecord(port int) Record {
	return Record{
		PID: os.Getpid(), Port: port, Token: secret.New(), Host: loopback.Host,
		APIVersion: apiVersion, Service: service, StartedAt: clock.Seconds(time.Now()),
	}
}

// Publish writes instance.json. The port must be listening already.
func (o *Owner) Publish(record Record) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.publishLocked(record)
}

func (o *Owner) publishLocked(record Record) error {
	o.record = record
	if err := safefile.WriteJSON(o.paths.InHost(recordName), record); err != nil {
		return fault.Errorf("%w", err).
			Fix("free some disk space or fix the folder's permissions")
	}
	o.published, _ = os.Stat(o.paths.InHost(recordName))
	return nil
}

// ErrEvicted means that the daemon's files were deleted, which is a request to stop.
var ErrEvicted = errors.New("its home or instance.json was deleted")

// Check confirms that the home is still ours, and rewrites a record that was garbled.
// It returns ErrEvicted, ErrRunning if another daemon has taken over, or the failure to repair.
func (o *Owner) Check(ctx context.Context) (repaired bool, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	now, err := os.Stat(o.paths.InHost(recordName))
	if errors.Is(err, os.ErrNotExist) || (err == nil && !now.Mode().IsRegular()) {
		return false, ErrEvicted
	}
	if err != nil {
		return false, err
	}
	if !o.lock.Intact() {
		lock, err := filelock.Try(o.paths.InHost(lifetimeLock))
		if errors.Is(err, filelock.ErrHeld) || errors.Is(err, os.ErrNotExist) {
			return false, ErrEvicted // the home is gone, or was made anew and belongs to someone else
		}
		if err != nil {
			return false, err
		}
		o.lock.Release()
		o.lock = lock
	}
	if safefile.Unchanged(o.published, now) {
		return false, nil
	}
	found, _ := Read(o.paths)
	if found == o.record {
		o.published = now
		return false, nil
	}
	if found.PID != o.record.PID && probe(ctx, found) == nil {
		return false, fmt.Errorf("%w (pid %d)", ErrRunning, found.PID)
	}
	return true, o.publishLocked(o.record)
}

// Release withdraws the record, unless it names another daemon, and frees the lock.
func (o *Owner) Release() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.published != nil {
		Withdraw(o.paths, o.record.PID)
	}
	o.lock.Release()
}

// Withdraw deletes instance.json unless it may name a pid other than the one given.
func Withdraw(paths home.Paths, pid int) {
	if found, err := Read(paths); errors.Is(err, ErrNotRunning) || (err == nil && found.PID == pid) {
		_ = safefile.Remove(paths.InHost(recordName)) // a leftover names a dead pid, which clients disregard
	}
}
