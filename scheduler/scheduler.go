// Package scheduler runs GAIA's schedules.
//
// A schedule is enabled, paused, invalid or, if it was to run once, done. A due time is first
// recorded in our own store as running or missed, then run, and schedules.toml is brought up to
// date afterwards. So no crash repeats an action, and a file that cannot be written stops none. A run
// ends as ok, failed or interrupted, and an answer is pending until it is delivered or abandoned.
//
// One goroutine, the loop in Run, makes every change. Each second it loads the file (filesync.go),
// fires what is due (fire.go), starts a delivery that is due (deliver.go), writes the file back and
// publishes a snapshot. Edits reach it over a channel. Each run and each delivery has a goroutine of
// its own, which shares nothing and sends its result to the loop. Readers use the latest snapshot
// (snapshot.go), so they wait for no write, and they change nothing.
//
// There is no mutex. Two file locks are shared with GAIA: schedules.lock guards the right to fire
// the file's schedules, and schedules.toml.lock guards each rewrite of the file.
package scheduler

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"gaiad/client"
	"gaiad/internal/clock"
	"gaiad/internal/events"
	"gaiad/internal/fault"
	"gaiad/internal/gaiapkg"
	"gaiad/internal/home"
	"gaiad/internal/localzone"
	"gaiad/scheduler/internal/schedfile"
	"gaiad/scheduler/internal/store"
)

// Task is what a run asks.
type Task struct {
	Schedule string
	Prompt   string
	Agent    string        // empty for a chat completion
	Limit    time.Duration // after which the run's context ends

	Model       string   // empty for the usual choice
	Allow       []string // the agent's tools that need no confirmation
	NoInterrupt bool     // the run must not be interrupted for other work and run again
}

// Answer is what a run said.
type Answer struct {
	Text      string
	Reasoning string
	Cut       bool // the model reached its length limit
	Acted     bool // the agent did more than wait, so a second run could do something twice
}

// Options is what the scheduler needs of the daemon.
type Options struct {
	Paths    home.Paths
	Events   *events.Journal
	Ask      func(context.Context, Task) (Answer, error) // with an error, the answer is what came before it
	Agents   func() []string                             // the ids that a schedule may name
	Draining func() bool                                 // a restart is waiting for work to end, so none may begin
	Deferral func() client.WaitReason                    // why background work waits, if it does
}

// Scheduler is the clock of one home.
type Scheduler struct {
	options Options
	life    context.Context
	zone    *time.Location
	zoneErr error // why zone is UTC and not what was asked for
	now     func() time.Time
	file    schedfile.File

	loopOnce sync.Once
	requests chan func()     // for the loop to call
	results  chan *activeRun // from the goroutines of runs and deliveries
	askers   chan struct{}   // a semaphore of maxConcurrentRuns
	ready    chan struct{}   // closed once there is a snapshot

	published     atomic.Pointer[snapshot]
	lastPoll      atomic.Int64 // in Unix microseconds
	gaiaForReport gaiaFinder   // apart from the loop's, so that a report never affects firing

	// Only the loop touches the rest.
	store    *store.Store // nil until it has opened
	jobs     map[string]*job
	running  map[string]bool // from a run's start to the end of its first delivery attempt
	problems problems
	sync     fileSync
	timers   timers
	delivery deliverer
	deferral client.WaitReason // as of the last poll
	stale    bool              // something has changed since the last pass over every job
	wakeAt   time.Time         // when such a pass is due in any case; zero for never
}

// New returns a scheduler that has opened nothing. Its methods wait for Run. When life ends, so do its runs.
func New(life context.Context, options Options) *Scheduler {
	s := &Scheduler{
		options: options, life: life, file: schedfile.In(options.Paths),
		now:      func() time.Time { return time.Now().UTC().Truncate(time.Microsecond) }, // wall time, as fine as the file keeps it
		requests: make(chan func()), results: make(chan *activeRun),
		askers: make(chan struct{}, maxConcurrentRuns), ready: make(chan struct{}),
		running: map[string]bool{}, problems: problems{events: options.Events},
	}
	s.zone, s.zoneErr = localzone.Load()
	s.sync = fileSync{file: s.file, problems: &s.problems, gaiaVersion: func() string { return gaiapkg.Find(options.Paths).Version }}
	s.sync.gaia.search = s.file.FindGAIAScheduler
	s.gaiaForReport.search = s.file.FindGAIAScheduler
	s.delivery = deliverer{life: life, events: options.Events, userHome: options.Paths.User, now: func() time.Time { return s.now() }}
	return s
}

// Run fires schedules until life ends, and returns once the runs that this cut off are recorded.
func (s *Scheduler) Run() { s.loopOnce.Do(s.loop) }

// loop reads the wall clock every second, since a timer set for the due time
// would not notice a sleep, a change of the clock or an edit.
func (s *Scheduler) loop() {
	s.poll()
	tick := clock.Tick(s.period())
	for {
		select {
		case <-tick:
			s.poll()
			tick = clock.Tick(s.period())
		case request := <-s.requests:
			before := s.period()
			request()
			if s.period() < before {
				tick = clock.Tick(s.period())
			}
		case result := <-s.results:
			s.record(result)
		case <-s.life.Done():
			s.awaitResults()
			return
		}
	}
}

// period is longer in a home that has never had a schedule, as most have not.
func (s *Scheduler) period() time.Duration {
	if s.timers.used {
		return time.Second
	}
	return 2 * time.Second
}

// inLoop has the loop call change on schedules that are up to date, and then poll.
func (s *Scheduler) inLoop(ctx context.Context, change func() error) error {
	done := make(chan error, 1)
	request := func() {
		err := s.refresh()
		if err == nil {
			err = change()
		}
		s.poll()
		done <- err
	}
	select {
	case s.requests <- request:
		return <-done
	case <-s.life.Done():
		return fault.Stopping()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// poll does whatever is due. When nothing is, it costs the same for any number of schedules.
func (s *Scheduler) poll() {
	if s.life.Err() != nil {
		return
	}
	now := s.now()
	s.noticeClockSetBack(now)
	if err := s.refresh(); err != nil {
		s.publish(now)
		return
	}
	s.updateFiringLock()
	draining, deferral := s.options.Draining(), s.options.Deferral()
	s.stale, s.deferral = s.stale || deferral != s.deferral, deferral
	if s.stale || s.problems.changed || (!s.wakeAt.IsZero() && !now.Before(s.wakeAt)) {
		s.pass(now, draining)
	}
	if !draining && s.problems.texts[lockProblem] == "" {
		s.timers.since = now.Add(-editSlack)
	}
}

// pass goes over every job.
func (s *Scheduler) pass(now time.Time, draining bool) {
	if s.sync.wantsLock {
		s.sync.gaia.find(now, searchAgainToFire)
		s.updateFiringLock()
	}
	s.stale, s.problems.changed, s.wakeAt = false, false, time.Time{}
	if !draining {
		s.fire(now)
		s.retryDelivery(now)
	}
	s.writeBack(now)
	s.publish(now)
}

// wakeBy asks for a pass no later than t.
func (s *Scheduler) wakeBy(t time.Time) {
	if !t.IsZero() && (s.wakeAt.IsZero() || t.Before(s.wakeAt)) {
		s.wakeAt = t
	}
}

// Close waits for Run, and closes the files. Call it after life has ended.
// With restart, the next daemon runs what comes due in between.
func (s *Scheduler) Close(restart bool) {
	s.loopOnce.Do(func() {}) // waits for the loop, or keeps it from starting
	if s.store == nil {
		return
	}
	s.sync.writeAt = time.Time{}
	s.writeBack(s.now())
	if restart && s.sync.lock != nil {
		_ = s.save(store.Batch{Handover: store.Handover{At: s.now(), Since: s.timers.since}}) // it is logged
	}
	s.sync.releaseLock()
	s.store.Close()
}
