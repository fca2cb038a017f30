package sidecars

import (
	"context"

	"gaiad/client"
)

// Pause keeps an agent stopped while its files change. Ensures and relayed requests wait for Resume.
type Pause struct {
	supervisor *Supervisor
	id         string
	// Mode is how the agent was running when it was paused, or "" if it was not.
	Mode string
}

// Pause stops an agent, which need not have a spec. Unless it fails, the caller must call Resume.
func (s *Supervisor) Pause(ctx context.Context, id, reason string) (*Pause, error) {
	pause := &Pause{supervisor: s, id: id}
	err := s.await(ctx, func() (bool, error) {
		if s.paused[id] {
			return false, nil
		}
		s.paused[id] = true
		if s.runs[id].wanted() {
			pause.Mode = s.runs[id].mode
		}
		return true, nil
	})
	if err != nil {
		return nil, err
	}
	if err := pause.Stop(reason); err != nil {
		pause.Resume()
		return nil, err
	}
	return pause, nil
}

// Start starts the agent while others still wait, and returns once it has passed or failed its handshake.
func (p *Pause) Start(ctx context.Context) error {
	_, err := p.supervisor.ensure(ctx, p.id, client.EnsureRequest{Mode: p.Mode}, true)
	return err
}

// Stop stops the agent again.
func (p *Pause) Stop(reason string) error {
	p.supervisor.mu.Lock()
	run := p.supervisor.runs[p.id]
	p.supervisor.mu.Unlock()
	if run == nil {
		return nil
	}
	return p.supervisor.stop(run, reason)
}

// Resume lets those who wait go on.
func (p *Pause) Resume() { p.supervisor.update(func() { delete(p.supervisor.paused, p.id) }) }
