package daemon

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"gaiad/internal/events"
	"gaiad/internal/home"
	"gaiad/internal/proc"
	"gaiad/sidecars"
	"gaiad/sidecars/connections"
)

// CheckEnvironment finds the variables with which Run would refuse to start. It changes nothing.
func CheckEnvironment(paths home.Paths) error {
	_, lifetimeErr := readLifetime(paths)
	_, agentsErr := sidecars.New(sidecars.Options{Paths: paths})
	_, connectionsErr := connections.New(connections.Options{Paths: paths, Events: events.NewJournal(io.Discard)})
	return errors.Join(lifetimeErr, agentsErr, connectionsErr)
}

// leaveStarter keeps the daemon and its children from holding what belongs to whoever started it:
// its open files, such as a lock, and its working directory, which may be on a drive to be ejected.
func leaveStarter(paths home.Paths) {
	proc.CloseInheritedOnExec()
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		if anchored := home.Anchor(name, value); anchored != value {
			_ = os.Setenv(name, anchored)
		}
	}
	if os.Chdir(paths.User) != nil {
		_ = os.Chdir(filepath.VolumeName(paths.Host) + string(filepath.Separator))
	}
}
