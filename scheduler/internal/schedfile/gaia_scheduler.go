package schedfile

import (
	"errors"
	"io/fs"
	"path/filepath"

	"gaiad/internal/home"
	"gaiad/internal/proc"
	"gaiad/internal/textfile"
)

// FindGAIAScheduler returns a `gaia schedule daemon` that may be firing this file without its lock,
// as that of GAIA 0.23 does, or the zero Process. It reads the whole process table.
func (f File) FindGAIAScheduler() proc.Process {
	for _, daemon := range proc.GAIACommands("schedule", "daemon") {
		if f.servedBy(daemon) {
			return daemon
		}
	}
	return proc.Process{}
}

// servedBy knows that the releases which take no lock also ignore GAIA_HOME.
func (f File) servedBy(daemon proc.Process) bool {
	paths, err := daemon.Home() // hidden if it is another user's
	if err != nil || paths.User == "" {
		return false
	}
	named := File{Path: filepath.Join(paths.Root, fileName)}
	if !f.is(named.Path) && named.lockedBy(daemon.PID) {
		return false
	}
	return f.is(filepath.Join(paths.User, ".gaia", fileName))
}

func (f File) is(path string) bool { return home.Real(path) == home.Real(f.Path) }

// lockedBy takes a lock file that cannot be read for one that is held, as it is on Windows.
func (f File) lockedBy(pid int) bool {
	_, err := textfile.Read(f.FiringLock())
	unreadable := err != nil && !errors.Is(err, fs.ErrNotExist)
	return f.FiringLockHolder() == pid || unreadable
}
