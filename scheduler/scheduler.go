// Package scheduler runs GAIA's schedules.
//
// A due time is first claimed in our own store, then run, and schedules.toml is brought up to date
// afterwards. So no crash repeats a run, and a file that cannot be written stops none.
package scheduler

import (
	"context"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"gaiad/client"
	"gaiad/internal/beat"
	"gaiad/internal/epoch"
	"gaiad/internal/events"
	"gaiad/internal/filelock"
	"gaiad/internal/gaiapkg"
	"gaiad/internal/home"
	"gaiad/scheduler/internal/shared"
	"gaiad/scheduler/internal/store"
)

const (
	storeName = "gaiad-schedules.db"
	maxAtOnce = 4 // runs; the slot serves one at a time in any case

	// The cost of reading TOML grows with the square of its tables, so a file
	// with more entries than this is brought up to date only once in a while.
	largeFile  = 1000
	largePause = time.Minute
)

// Task is what a run asks.
type Task struct {
	Schedule string
	Prompt   string
	Agent    string        // empty for a chat completion
	Limit    time.Duration // after which the run's context ends
}

// Options is what the scheduler needs of the daemon.
type Options struct {
	Paths    home.Paths
	Events   *events.Journal
	Ask      func(ctx context.Context, task Task, emit func(piece string)) error
	Agents   func() []string // the ids that a schedule may name
	Draining func() bool     // a restart is waiting for work to end, so none may begin
}

// Scheduler is the clock of one home.
type Scheduler struct {
	options Options
	life    context.Context
	zone    *time.Location
	now     func() time.Time
	file    *shared.File
	turns   chan struct{} // a token for each run that is asking
	inUse   chan struct{} // gets a token once there is a schedule
	workers sync.WaitGroup

	gaiaVersion func() string // of the installed GAIA; empty for none

	summary  atomic.Pointer[summary]
	lastPoll atomic.Int64 // in Unix microseconds

	mu       sync.Mutex   // guards the rest, and the file
	store    *store.Store // nil until it has opened
	entries  map[string]shared.Entry
	jobs     map[string]*job
	running  map[string]bool
	firing   *filelock.Lock // schedules.lock
	rival    rival
	editing  bool // we hold schedules.toml.lock
	retrying bool // a delivery
	troubles [troubleKinds]string

	wantsLock bool      // a schedule in the file is enabled
	stale     bool      // something has changed since the last look at every job
	wakeAt    time.Time // when such a look is due in any case; zero for never
	writeAt   time.Time // the file is left alone until then
	littered  bool      // a large file was read since the last poll
	since     time.Time // due times after this are ours to run; zero if another scheduler could have
}

// New returns a scheduler that has opened nothing. When life ends, so do its runs.
func New(life context.Context, options Options) *Scheduler {
	s := &Scheduler{
		options: options, life: life, zone: time.Local, file: shared.In(options.Paths),
		now:   func() time.Time { return time.Now().UTC().Truncate(time.Microsecond) }, // wall time, as fine as the file keeps it
		turns: make(chan struct{}, maxAtOnce), inUse: make(chan struct{}, 1), running: map[string]bool{},
	}
	s.gaiaVersion = func() string { return gaiapkg.Find(options.Paths).Version }
	s.rival.find = s.file.FindRival
	s.summary.Store(&summary{})
	return s
}

// Run fires schedules until life ends. It reads the wall clock every second, since a
// timer set for the due time would not notice a sleep, a change of the clock or an edit.
// Most homes never have a schedule, so until the first one it wakes half as often.
func (s *Scheduler) Run() {
	for period, first := 2*time.Second, s.inUse; ; {
		s.poll()
		select {
		case <-beat.After(period):
		case <-first:
			period, first = time.Second, nil
		case <-s.life.Done():
			return
		}
	}
}

func (s *Scheduler) poll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.littered {
		s.littered = false
		debug.FreeOSMemory() // an idle daemon would keep it for minutes
	}
	s.passLocked()
}

// Close waits until the runs that were cut off are recorded. Call it after life has ended.
// With restart, the next daemon runs what comes due in between.
func (s *Scheduler) Close(restart bool) {
	s.poll() // does nothing now, but whoever had the lock may just have started a worker
	s.workers.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.store == nil {
		return
	}
	s.writeAt = time.Time{}
	s.updateFileLocked(s.now())
	if restart && s.firing != nil {
		s.saveLocked(store.Batch{Handover: store.Handover{At: s.now(), Since: s.since}})
	}
	s.releaseLocked()
	s.store.Close()
}

// Clock describes the scheduler for status. It waits for no lock.
func (s *Scheduler) Clock() client.Clock {
	if s.mu.TryLock() {
		s.noticeRivalLocked()
		s.mu.Unlock()
	}
	clock := s.summary.Load().clock
	clock.Running = s.life.Err() == nil
	if micros := s.lastPoll.Load(); micros != 0 {
		clock.LastPollAt = new(epoch.Seconds(time.UnixMicro(micros)))
	}
	return clock
}

// Upcoming returns the five schedules that are due next, the soonest first. It waits on nothing.
func (s *Scheduler) Upcoming() []client.DueSchedule {
	return append([]client.DueSchedule{}, s.summary.Load().upcoming...)
}
