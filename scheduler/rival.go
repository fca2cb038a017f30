package scheduler

import (
	"time"

	"gaiad/internal/proc"
)

// Reading the process table costs too much for every poll. It is read before anything can fire,
// and when someone asks, unless the last reading is younger than this.
const (
	lookAgainToFire   = time.Second
	lookAgainToReport = 5 * time.Second
)

// rival is a `gaia schedule daemon` that serves our file, whether or not it takes schedules.lock.
type rival struct {
	find     func() proc.Process
	process  proc.Process // zero if there is none
	lookedAt time.Time
}

// look searches for one, unless it is known or the last search is younger than maxAge. It reports a new one.
func (r *rival) look(now time.Time, maxAge time.Duration) (appeared bool) {
	if r.running() || now.Sub(r.lookedAt).Abs() < maxAge {
		return false
	}
	r.process, r.lookedAt = r.find(), now
	return r.process.PID != 0
}

func (r *rival) running() bool {
	if r.process.PID != 0 && !r.process.Alive() {
		r.process, r.lookedAt = proc.Process{}, time.Time{}
	}
	return r.process.PID != 0
}

// noticeRivalLocked lets a report name a rival before any schedule has come due.
func (s *Scheduler) noticeRivalLocked() {
	now := s.now()
	if s.life.Err() == nil && s.wantsLock && s.rival.look(now, lookAgainToReport) {
		s.lockLocked()
		s.summarizeLocked(now)
	}
}
