// Package private makes and checks engineering mode's folders and locks, which are owner-only and never links.
package private

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"gaiad/internal/fault"
	"gaiad/internal/filelock"
	"gaiad/internal/plain"
	"gaiad/internal/safefile"
)

// NoLinks refuses a symbolic link, or a Windows junction, at any of the paths. A missing path is fine.
func NoLinks(paths ...string) error {
	for _, path := range paths {
		if info, err := os.Lstat(path); err == nil && info.Mode()&(fs.ModeSymlink|fs.ModeIrregular) != 0 {
			return fault.Errorf("%s is a symbolic link, which engineering mode does not follow", path).Fix("put the real file or folder there")
		}
	}
	return nil
}

// MakeDirs makes each folder that is missing, and closes to other users each that is not.
func MakeDirs(paths ...string) error {
	if err := NoLinks(paths...); err != nil {
		return err
	}
	for _, path := range paths {
		err := os.MkdirAll(filepath.Dir(path), 0o700)
		if err == nil {
			err = safefile.Mkdir(path)
		}
		if info, _ := os.Lstat(path); errors.Is(err, fs.ErrExist) && info != nil && info.IsDir() {
			err = os.Chmod(path, 0o700)
		}
		if err != nil {
			return fmt.Errorf("cannot make the folder %s: %w", path, err)
		}
	}
	return nil
}

// Lock waits for one of the locks that GAIA also takes.
func Lock(ctx context.Context, path string, limit time.Duration) (*filelock.Lock, error) {
	if err := NoLinks(path); err != nil {
		return nil, err
	}
	lock, err := filelock.Wait(ctx, path, limit)
	if errors.Is(err, filelock.ErrHeld) {
		return nil, fault.Errorf("%w, and kept it for %s", err, plain.Duration(limit)).Fix("try again when GAIA or the coding app has finished")
	}
	return lock, err
}

// RemoveLeftovers deletes the entries of dir that match a pattern: what a killed writer left.
// The caller holds the lock that such a writer would.
func RemoveLeftovers(dir, pattern string) {
	names, _ := fs.Glob(os.DirFS(dir), pattern)
	for _, name := range names {
		_ = os.RemoveAll(filepath.Join(dir, name)) // the next writer tries again
	}
}
