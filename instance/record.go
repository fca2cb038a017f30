// Package instance keeps a home to one daemon: it publishes instance.json, holds the lifetime
// lock, and finds, starts or reclaims the daemon on behalf of a client.
package instance

import (
	"errors"
	"io/fs"
	"net"
	"strconv"
	"strings"
	"syscall"
	"time"

	"gaiad/internal/clock"
	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/loopback"
	"gaiad/internal/proc"
	"gaiad/internal/textfile"
)

const (
	service    = "gaia-daemon"
	apiVersion = "1.5" // below this, GAIA's CLI replaces the daemon with its own

	recordName   = "instance.json"
	lifetimeLock = "daemon.lock"
)

// Record is instance.json.
type Record struct {
	PID        int     `json:"pid"`
	Port       int     `json:"port"`
	Token      string  `json:"token"`
	Host       string  `json:"host"`
	APIVersion string  `json:"api_version"`
	Service    string  `json:"service"`
	StartedAt  float64 `json:"started_at"`

	// GAIA's clients would replace the daemon after an upgrade if version_file stood beside this.
	GAIAVersion string `json:"gaia_version,omitempty"`
}

// URL is the daemon's address, without a path.
func (r Record) URL() string { return "http://" + net.JoinHostPort(r.Host, strconv.Itoa(r.Port)) }

// Read returns the published record without asking the daemon. A malformed one counts as no daemon.
// One that cannot be read is an error, since it may name a daemon that is running.
func Read(paths home.Paths) (Record, error) {
	record := Record{Host: loopback.Host}
	err := textfile.ReadJSON(paths.InHost(recordName), &record)
	if _, failed := errors.AsType[*fs.PathError](err); failed && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		return Record{}, fault.Errorf("%w: %w", errUnreadable, err).Fix("make that file readable, or delete it if no daemon is running")
	}
	local := record.Host == loopback.Host || record.Host == "localhost"
	if err != nil || record.PID <= 0 || record.Port <= 0 || record.Token == "" || !local {
		return Record{}, ErrNotRunning
	}
	return record, nil
}

// process returns the daemon that wrote the record, if it provably still has the record's pid.
func (r Record) process() (proc.Process, bool) {
	entry, err := proc.Find(r.PID)
	if err != nil || !entry.IsDaemon() {
		return proc.Process{}, false
	}
	// A younger process inherited the pid, and may be the daemon of another home.
	const clockSlack = 2 * time.Second
	return entry.Process, r.StartedAt == 0 || entry.Started.Before(clock.Time(r.StartedAt).Add(clockSlack))
}

func (r Record) checkVersion() error {
	if major, _, _ := strings.Cut(r.APIVersion, "."); major != "1" && r.APIVersion != "" {
		return fault.Errorf("%w: the daemon (pid %d) speaks API %q, and this gaiad speaks 1.x", errIncompatible, r.PID, r.APIVersion).
			Fix("run `gaiad restart` to replace it")
	}
	return nil
}

var errIncompatible = errors.New("incompatible daemon")
