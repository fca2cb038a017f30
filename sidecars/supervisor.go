// Package sidecars supervises agents. It starts each one on demand, brings it back when it
// crashes or hangs, and ensures that nothing it started outlives it.
//
// An agent is stopped, starting, running, unresponsive, restarting or failed. From an ensure until
// it is stopped or has failed it has an agentRun, whose one goroutine starts and ends its processes.
// Supervisor.mu guards the runs and their conditions, and is never held across I/O; callers wait on
// a channel that each change closes. The credentials and the pid file each have a lock of their own.
package sidecars

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"gaiad/client"
	"gaiad/internal/clock"
	"gaiad/internal/events"
	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/loopback"
	"gaiad/internal/plain"
	"gaiad/internal/proc"
)

// Options configure a Supervisor.
type Options struct {
	Paths     home.Paths
	Events    *events.Journal
	DaemonURL string

	// OnReady is called for each spawn after its handshake, before anyone is told that it runs.
	OnReady func(context.Context, Sidecar)
	// OnExit is called when a spawn has died or is being stopped. It may be called twice.
	OnExit func(id string)
	// Answering reports whether a client awaits a reply of the agent's, which has a time limit of its own. It may be nil.
	Answering func(id string) bool
}

// Sidecar is a running agent, as the daemon's other parts need it.
type Sidecar struct {
	ID     string
	Port   int
	Token  string
	LogDir string

	GrantID          string // whose OAuth grants it may be sent; empty for none
	ForwardProviders []string
}

// Supervisor runs the agents of one home. It is safe for concurrent use.
type Supervisor struct {
	Options
	catalog     catalog
	pidFile     pidFile
	credentials credentials
	launchFn    func(ctx context.Context, spec spec, mode string) (*process, error)

	mu      sync.Mutex           // guards the rest, and the changing fields of every run
	runs    map[string]*agentRun // the latest of each agent that was ever started
	paused  map[string]bool
	closed  bool
	changed chan struct{} // closed and replaced at each change
}

// New reads the agents' definitions. It starts nothing.
func New(options Options) (*Supervisor, error) {
	catalog, err := openCatalog(options.Paths)
	if err != nil {
		return nil, err
	}
	s := &Supervisor{
		Options: options, catalog: catalog,
		pidFile:     pidFile{path: options.Paths.InHost(pidFileName), events: options.Events},
		credentials: credentials{byAgent: map[string]issued{}},
		runs:        map[string]*agentRun{}, paused: map[string]bool{}, changed: make(chan struct{}),
	}
	s.launchFn = s.launch
	return s, nil
}

// update changes the state under the lock, and wakes those who wait on it.
func (s *Supervisor) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	close(s.changed)
	s.changed = make(chan struct{})
}

// await calls settled under the lock, at once and after each change, until it returns true or an error.
func (s *Supervisor) await(ctx context.Context, settled func() (bool, error)) error {
	for {
		s.mu.Lock()
		if s.closed {
			s.mu.Unlock()
			return fault.Stopping()
		}
		done, err := settled()
		changed := s.changed
		s.mu.Unlock()
		if done || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// List describes every agent, installed or not, sorted by id.
func (s *Supervisor) List() client.Agents {
	specs, faults := s.catalog.all()
	maps.Insert(specs, maps.All(s.specsInUse()))
	list := client.Agents{Problems: textsOf(faults)}
	for _, id := range slices.Sorted(maps.Keys(specs)) {
		agent := s.describe(id)
		agent.ID, agent.Installed = id, s.catalog.isInstalled(specs[id])
		list.Agents = append(list.Agents, agent)
	}
	return list
}

// DefinitionProblems is what List says of faulty definitions, with each remedy apart.
func (s *Supervisor) DefinitionProblems() []client.Problem {
	_, faults := s.catalog.ownSpecs()
	return problemsOf(faults)
}

// spec is the definition by which an agent runs, or else the catalog's. It is not called with mu held.
func (s *Supervisor) spec(id string) (spec, error) {
	if found, inUse := s.specsInUse()[id]; inUse {
		return found, nil
	}
	return s.catalog.find(id)
}

// specsInUse keeps one of the user's agents known for as long as it runs, whatever has become of its file.
func (s *Supervisor) specsInUse() map[string]spec {
	s.mu.Lock()
	defer s.mu.Unlock()
	specs := map[string]spec{}
	for id, run := range s.runs {
		if _, fixed := s.catalog.fixed[id]; run.wanted() && !fixed {
			specs[id] = run.spec
		}
	}
	return specs
}

func (s *Supervisor) describe(id string) client.Agent {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.runs[id].describe()
}

// describe accepts a nil run, for an agent that was never started.
func (run *agentRun) describe() client.Agent {
	if run == nil {
		return client.Agent{State: "stopped", Condition: client.AgentStopped}
	}
	agent := client.Agent{ID: run.spec.id, State: "stopped", Condition: run.condition, Restarts: run.restarts}
	if crash, ok := errors.AsType[*fault.Error](run.lastErr); ok && crash.LogPath != "" {
		agent.LastError, agent.LogTail, agent.LogPath = crash.Cause.Error(), crash.LogTail, crash.LogPath
	} else if run.lastErr != nil {
		agent.LastError = run.lastErr.Error()
	}
	if p := run.process; p != nil {
		agent.State, agent.Mode, agent.PID, agent.Port = "running", &run.mode, &p.leader.PID, &p.port
		agent.BaseURL, agent.StartedAt, agent.LogPath = new(loopback.URL(p.port)), new(clock.Seconds(p.started)), p.logPath
		agent.APIVersion, agent.AgentVersion = &p.versions.API, &p.versions.Agent
		agent.ModelProxy, agent.ModelCalls = p.modelKey != "" && agent.ID != builtIn, p.modelCalls
		agent.Program = plain.OrNull(p.flagship)
		if p.flagship == nativeFlagship {
			agent.Mode = new(userMode)
		} else if run.mode == devMode {
			agent.DevSourceDir = &run.spec.DevSourceDir
		}
	}
	return agent
}

func (run *agentRun) sidecar(p *process) Sidecar {
	return Sidecar{
		ID: run.spec.id, Port: p.port, Token: p.token, LogDir: run.logDir,
		GrantID: run.spec.GrantID, ForwardProviders: run.spec.ForwardProviders,
	}
}

// Running returns the sidecars that are ready now.
func (s *Supervisor) Running() (running []Sidecar) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, run := range s.runs {
		if run.process != nil {
			running = append(running, run.sidecar(run.process))
		}
	}
	return running
}

// Wanted returns the mode of each agent that is running or on its way back, by id.
func (s *Supervisor) Wanted() map[string]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	modes := map[string]string{}
	for id, run := range s.runs {
		if run.wanted() {
			modes[id] = run.mode
		}
	}
	return modes
}

// Owns reports whether pid is a sidecar or descends from one.
func (s *Supervisor) Owns(pid int) bool {
	isSidecar := func(entry proc.Entry) bool {
		_, found := s.credentials.owner(func(spawn issued) bool { return spawn.leader == entry.Process })
		return found
	}
	child, err := proc.Find(pid)
	for err == nil && !isSidecar(child) {
		var parent proc.Entry
		parent, err = proc.Find(child.Parent)
		if parent.Started.After(child.Started) || parent.PID == child.PID {
			return false // the parent's pid has been reused
		}
		child = parent
	}
	return err == nil
}

// Stop ends an agent and its whole process tree. It stays stopped until it is ensured again.
func (s *Supervisor) Stop(id, reason string) error {
	s.mu.Lock()
	run := s.runs[id]
	s.mu.Unlock()
	if run == nil {
		_, err := s.spec(id)
		return err
	}
	return s.stop(run, reason)
}

func (s *Supervisor) stop(run *agentRun, reason string) error {
	run.cancel(errors.New(reason))
	<-run.done
	s.update(func() { run.condition = client.AgentStopped })
	return run.survivor
}

// Close stops every agent, and refuses to start more.
func (s *Supervisor) Close(reason string) {
	var all []*agentRun
	s.update(func() { s.closed, all = true, slices.Collect(maps.Values(s.runs)) })
	var stops sync.WaitGroup
	for _, run := range all {
		stops.Go(func() { _ = s.stop(run, reason) }) // a survivor is in the log and the pid file
	}
	stops.Wait()
}
