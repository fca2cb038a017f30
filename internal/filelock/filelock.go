// Package filelock takes the cross-process locks that GAIA's Python code also takes.
package filelock

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"gaiad/internal/clock"

	"github.com/gofrs/flock"
)

// ErrHeld means that someone else has the lock.
var ErrHeld = errors.New("another process holds the lock")

// Lock is a held lock. Each one has its own descriptor, so it excludes goroutines too.
// The file is never deleted: the lock guards the inode, and a new file would be a second lock.
type Lock struct{ file *flock.Flock }

// Try takes the lock if it is free, and returns ErrHeld otherwise. The folder must exist.
func Try(path string) (*Lock, error) {
	file := flock.New(path, flock.SetFlag(os.O_CREATE|os.O_RDWR), flock.SetPermissions(0o600))
	locked, err := file.TryLock()
	if err != nil {
		return nil, fmt.Errorf("cannot lock %s: %w", path, err)
	}
	if !locked {
		return nil, fmt.Errorf("%s: %w", path, ErrHeld)
	}
	return &Lock{file}, nil
}

// Wait is Try, repeated for up to limit or until ctx ends.
func Wait(ctx context.Context, path string, limit time.Duration) (*Lock, error) {
	for waited := range clock.Poll(ctx, 50*time.Millisecond) {
		lock, err := Try(path)
		if !errors.Is(err, ErrHeld) || waited >= limit {
			return lock, err
		}
	}
	return nil, context.Cause(ctx)
}

// IsHeld reports whether someone has the lock now.
func IsHeld(path string) bool {
	lock, err := Try(path)
	if err == nil {
		lock.Release()
	}
	return errors.Is(err, ErrHeld)
}

// Intact reports whether the path still names the file that was locked.
func (l *Lock) Intact() bool {
	held, err := l.file.Stat()
	if err != nil {
		return false
	}
	named, err := os.Stat(l.file.Path())
	return err == nil && os.SameFile(held, named)
}

// Release frees the lock. A second call does nothing.
func (l *Lock) Release() { _ = l.file.Close() }
