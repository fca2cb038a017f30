// Package uninstall knows which files are gaiad's own, as opposed to GAIA's, and removes them.
package uninstall

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"gaiad/internal/fault"
	"gaiad/internal/filelock"
	"gaiad/internal/home"
	"gaiad/internal/safefile"
)

const lifetimeLock = "daemon.lock"

// own matches all of gaiad's own state, which lies in the host dir. A trailing * takes in a file's
// lock, its damaged copy and a write that was cut short. New state is named gaiad-*.
var own = []string{
	"gaiad-*", "gaiad.toml*", "resume.json*", "agents.d", "launch.lock", lifetimeLock,
	".gaiad-*.tmp", ".gaiad.toml.*.tmp", ".resume.json.*.tmp",
}

// State lists gaiad's own files and folders in the home.
func State(paths home.Paths) (found []string, err error) {
	entries, err := os.ReadDir(paths.Host)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot list gaiad's state: %w", err)
	}
	for _, entry := range entries {
		if slices.ContainsFunc(own, func(pattern string) bool {
			matches, _ := filepath.Match(pattern, entry.Name())
			return matches
		}) {
			found = append(found, paths.InHost(entry.Name()))
		}
	}
	return found, nil
}

// GaiadRuns reports whether the home's daemon is a gaiad. GAIA's own does not take the lifetime lock.
func GaiadRuns(paths home.Paths) bool {
	_, err := os.Stat(paths.InHost(lifetimeLock)) // else the test would create it
	return err == nil && filelock.IsHeld(paths.InHost(lifetimeLock))
}

// Purge deletes what State lists, and returns it. A link is deleted, and never what it leads to.
func Purge(paths home.Paths) (removed []string, err error) {
	state, err := State(paths)
	if len(state) == 0 {
		return nil, err
	}
	lockPath := paths.InHost(lifetimeLock)
	lock, err := filelock.Try(lockPath) // no daemon may start on half of the state
	if err != nil {
		return nil, fault.Errorf("%w", err).Fix("close GAIA's apps, run `gaiad stop`, then try again")
	}
	for _, path := range state {
		if path == lockPath {
			continue
		}
		if failure := os.RemoveAll(path); failure != nil {
			err = errors.Join(err, fault.Errorf("%w", failure).Fix("delete it by hand"))
			continue
		}
		removed = append(removed, path)
	}
	lock.Release() // Windows deletes no open file
	failure := safefile.Remove(lockPath)
	if failure == nil && slices.Contains(state, lockPath) {
		removed = append(removed, lockPath)
	}
	return removed, errors.Join(err, failure)
}
