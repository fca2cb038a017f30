package instance

import (
	"errors"
	"os"
	"path/filepath"
	"time"

	"gaiad/internal/home"
	"gaiad/internal/proc"
)

// orphanAge is how long a daemon gets to publish its record before its absence counts.
const orphanAge = 120 * time.Second

// Sighting is a daemon in the process table, of any home.
type Sighting struct {
	Process  proc.Process
	Age      time.Duration
	Host     string // its host dir; empty if its environment does not tell
	Orphaned bool   // its home or record is gone, so no client can reach or stop it
}

// Survey lists the daemons on this machine, gaiad's and GAIA's own.
func Survey() ([]Sighting, error) {
	table, err := proc.Scan()
	if err != nil {
		return nil, err
	}
	var found []Sighting
	for _, entry := range table {
		if entry.PID == os.Getpid() || !entry.IsDaemon() {
			continue
		}
		sighting := Sighting{Process: entry.Process, Age: time.Since(entry.Started), Host: hostOf(entry.Process)}
		sighting.Orphaned = isOrphaned(sighting)
		found = append(found, sighting)
	}
	return found, nil
}

func isOrphaned(daemon Sighting) bool {
	if daemon.Host == "" || daemon.Age < orphanAge {
		return false
	}
	_, err := os.Stat(filepath.Join(daemon.Host, recordName))
	return errors.Is(err, os.ErrNotExist)
}

func hostOf(daemon proc.Process) string {
	getenv, err := daemon.Getenv()
	if err != nil {
		return ""
	}
	// A relative path would be resolved against our folder rather than the daemon's.
	for _, name := range []string{"GAIA_DAEMON_HOME", "GAIA_HOME"} {
		if value := getenv(name); value != "" && !filepath.IsAbs(value) && value[0] != '~' {
			return ""
		}
	}
	paths, _ := home.ResolveFrom(getenv)
	return paths.Host
}
