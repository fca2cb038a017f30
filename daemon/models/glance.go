package models

import (
	"context"
	"errors"
	"sync"
	"time"

	"gaiad/client"
	"gaiad/internal/home"
	"gaiad/internal/modelserver"
	"gaiad/lemonade"
)

const (
	glanceLimit = 2 * time.Second
	extraLimit  = time.Second // for the health or liveness call that follows

	// A caller waits briefly for a slow server if it has a recent listing to fall back on.
	recentListing = 10 * time.Second
	briefWait     = 500 * time.Millisecond
	longWait      = glanceLimit + extraLimit + briefWait

	keyMemory = time.Minute // before a refused key is read again, which can raise a dialog
)

// Glance is what the model server said when it was last asked.
type Glance struct {
	External string // its address, or "" for GAIA's own
	At       time.Time
	Err      error
	Busy     bool                // alive, but it did not answer in time
	Models   []modelserver.Model // kept through a failure; nil if it has never answered
	Loaded   []client.LoadedModel
}

// glancer asks the model server for its models, one call at a time however many are looking.
type glancer struct {
	paths home.Paths

	mu     sync.Mutex // guards last and asking
	last   Glance
	asking chan struct{} // closed at the end of the call in progress; nil if there is none

	// Only that call uses these.
	server  modelserver.Endpoint
	located time.Time
}

// LastGlance is Glance without asking.
func (m *Manager) LastGlance(external string) Glance {
	l := &m.glances
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.last.External != external {
		return Glance{External: external}
	}
	return l.last
}

// Glance is for those who only watch. It starts nothing, is no use of the server, and asks only if the last answer is
// older than maxAge. external is the server's address, or "" for GAIA's own. At is zero if there is nothing recent to go by.
func (m *Manager) Glance(ctx context.Context, external string, maxAge time.Duration) Glance {
	last := m.LastGlance(external)
	if time.Since(last.At) < maxAge {
		return last
	}
	wait := longWait
	if time.Since(last.At) < recentListing {
		wait = briefWait
	}
	select {
	case <-m.glances.ask(context.WithoutCancel(ctx), last):
	case <-time.After(wait):
	case <-ctx.Done():
	}
	last = m.LastGlance(external)
	if time.Since(last.At) > recentListing+longWait {
		last.At = time.Time{}
	}
	return last
}

func (l *glancer) ask(ctx context.Context, last Glance) <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.asking == nil {
		l.asking = make(chan struct{})
		go func() {
			next := l.list(ctx, last)
			l.mu.Lock()
			defer l.mu.Unlock()
			l.last, l.last.At = next, time.Now()
			close(l.asking)
			l.asking = nil
		}()
	}
	return l.asking
}

func (l *glancer) list(ctx context.Context, last Glance) Glance {
	next := Glance{External: last.External, Models: last.Models}
	server, err := l.locate(last)
	if err != nil {
		next.Err = err
		return next
	}
	limited, cancel := context.WithTimeout(ctx, glanceLimit)
	defer cancel()
	models, err := server.Models(limited)
	switch {
	case errors.Is(err, context.DeadlineExceeded) && server.Live(ctx, extraLimit):
		next.Busy, next.Loaded = true, last.Loaded
	case err != nil:
		next.Err = err
	default:
		next.Models = append([]modelserver.Model{}, models...)
	}
	if err == nil && server.External && modelserver.IsLemonade(models) { // only a Lemonade says what is loaded
		ctx, cancel := context.WithTimeout(ctx, extraLimit)
		defer cancel()
		health, _ := server.Health(ctx)
		next.Loaded = lemonade.LoadedModels(health)
	}
	return next
}

// locate remembers an external server's key, as the credential store is slow and may ask its user.
func (l *glancer) locate(last Glance) (_ modelserver.Endpoint, err error) {
	if last.External == "" {
		return lemonade.Own(l.paths)
	}
	if l.server.BaseURL != last.External || (modelserver.RefusesKey(last.Err) && time.Since(l.located) > keyMemory) {
		l.server, err = lemonade.Locate(l.paths)
		l.located = time.Now()
	}
	return l.server, err
}
