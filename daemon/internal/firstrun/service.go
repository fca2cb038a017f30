// Package firstrun is behind the setup routes, with which GAIA's terminal UI chooses, downloads and tests models.
// It drives lemonade/setup, as `gaiad init` does.
//
// Either one run or any number of single downloads is under way, each in a goroutine that ends with the daemon
// and not with its request. Service.mu guards them and the status, and is never held across I/O.
package firstrun

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"gaiad/daemon/models"
	"gaiad/internal/events"
	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/modelid"
	"gaiad/lemonade/setup"
)

// Options are the parts that a Service works with.
type Options struct {
	Life   context.Context // ends when the daemon begins to stop
	Paths  home.Paths
	Events *events.Journal
	Models *models.Manager
	Daemon setup.Daemon
}

// Service is safe for concurrent use.
type Service struct {
	Options
	skipping sync.Mutex // held while skipped_models is read and saved

	mu       sync.Mutex
	state    setup.State
	progress *Progress // nil until something has run
	jobs     []*job
}

// job is the run, or the download or removal of one model.
type job struct {
	model  string // empty for the run
	cancel context.CancelFunc
	ended  chan struct{}
}

// New returns an idle service.
func New(options Options) *Service { return &Service{Options: options, state: setup.Idle} }

// Status is a snapshot.
func (s *Service) Status() SetupStatus {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.progress == nil {
		return SetupStatus{State: s.state}
	}
	return SetupStatus{s.state, s.progress.snapshot()}
}

// Busy reports whether anything is under way.
func (s *Service) Busy() bool { return len(s.currentJobs()) > 0 }

// Wait returns once all jobs have ended, which they do when the daemon begins to stop.
func (s *Service) Wait() {
	for _, j := range s.currentJobs() {
		<-j.ended
	}
}

func (s *Service) currentJobs() []*job {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.jobs)
}

func (s *Service) update(change func(*Progress)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(s.progress)
}

// checkFreeLocked refuses a job beside the run or another for the same model, and the run beside any job.
func (s *Service) checkFreeLocked(model string) error {
	if s.Life.Err() != nil {
		return fault.Stopping()
	}
	for _, j := range s.jobs {
		switch {
		case j.model == "":
			return fault.New(http.StatusConflict, "setup is running").Fix("wait for it, or cancel it")
		case model == "" || modelid.Same(j.model, model):
			return fault.New(http.StatusConflict, "%s is being downloaded or removed", j.model).Fix("wait for that, or cancel it")
		}
	}
	return nil
}

func (s *Service) checkFree(model string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.checkFreeLocked(model)
}

// begin registers a job, and calls show under the lock so that its state is visible before the request answers.
// end calls its own show in the same way, so that whoever sees the outcome can begin the next job.
func (s *Service) begin(model string, show func()) (ctx context.Context, end func(show func()), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.checkFreeLocked(model); err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithCancel(s.Life)
	j := &job{model, cancel, make(chan struct{})}
	s.jobs = append(s.jobs, j)
	show()
	return ctx, func(show func()) {
		s.mu.Lock()
		defer s.mu.Unlock()
		show()
		s.jobs = slices.DeleteFunc(s.jobs, func(other *job) bool { return other == j })
		cancel()
		close(j.ended)
	}, nil
}

// Cancel ends one model's single download, or with no model everything. Finished and partial files stay.
// It waits a moment for them to end, so that the next request finds the service free.
func (s *Service) Cancel(ctx context.Context, model string) (found bool) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second) // the terminal UI allows five
	defer cancel()
	jobs := slices.DeleteFunc(s.currentJobs(), func(j *job) bool { return model != "" && !modelid.Same(j.model, model) })
	for _, j := range jobs {
		j.cancel()
	}
	for _, j := range jobs {
		select {
		case <-j.ended:
		case <-ctx.Done():
		}
	}
	return len(jobs) > 0
}

func (s *Service) connect(context.Context) (setup.Daemon, error) { return s.Daemon, nil }

// preview plans with the saved choices. skipChat may be nil, to go by where chat runs. With wake it starts a stopped Lemonade.
func (s *Service) preview(ctx context.Context, options setup.Options, skipChat *bool, wake bool) (setup.Preview, error) {
	var connect setup.Connect
	if wake {
		connect = s.connect
	}
	options.Profile = setup.DefaultProfile
	preview, err := setup.MakePreview(ctx, s.Paths, options, connect)
	if err != nil {
		return preview, fault.New(http.StatusServiceUnavailable, "%w", err)
	}
	preview.Request.SkipChat = preview.Survey.ChatsInCloud()
	if skipChat != nil {
		preview.Request.SkipChat = *skipChat
	}
	preview.Plan = preview.Survey.Plan(preview.Request)
	return preview, nil
}
