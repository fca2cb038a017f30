package scheduler

import (
	"fmt"
	"sync/atomic"
	"time"

	"gaiad/internal/proc"
	"gaiad/scheduler/internal/schedfile"
)

// Reading the process table costs too much for every poll. It is read before anything can fire,
// and when someone asks, unless the last reading is younger than this.
const (
	searchAgainToFire   = time.Second
	searchAgainToReport = 5 * time.Second
)

// gaiaFinder caches the search for a `gaia schedule daemon` that serves our file, whether or not
// it takes schedules.lock. It is safe for concurrent use.
type gaiaFinder struct {
	search func() proc.Process
	last   atomic.Pointer[searchResult]
}

type searchResult struct {
	process proc.Process // zero if there was none
	at      time.Time
}

// known returns the process last found, or the zero Process if that has ended.
func (f *gaiaFinder) known() proc.Process {
	last := f.last.Load()
	if last == nil || last.process.PID == 0 {
		return proc.Process{}
	}
	if !last.process.Alive() {
		f.last.CompareAndSwap(last, nil)
		return proc.Process{}
	}
	return last.process
}

// find searches, unless the process is known or the last search is younger than maxAge.
func (f *gaiaFinder) find(now time.Time, maxAge time.Duration) proc.Process {
	process := f.known()
	last := f.last.Load()
	if process.PID != 0 || (last != nil && now.Sub(last.at).Abs() < maxAge) {
		return process
	}
	first := f.last.CompareAndSwap(last, &searchResult{at: now}) // of the callers that came together
	if first {
		process = f.search()
		f.last.Store(&searchResult{process, now})
	}
	return process
}

func waitingFor(gaia proc.Process, file schedfile.File) string {
	return fmt.Sprintf("`gaia schedule daemon`%s is serving %s, so gaiad is waiting; stop it to let gaiad run the schedules",
		pidNote(gaia.PID), file.Path)
}

func pidNote(pid int) string {
	if pid == 0 {
		return ""
	}
	return fmt.Sprintf(" (pid %d)", pid)
}
