package models

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"gaiad/client"
	"gaiad/internal/clock"
	"gaiad/internal/home"
	"gaiad/internal/modelserver"
	"gaiad/internal/settings"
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

// State sums a glance up.
func (g Glance) State() client.ServerState {
	switch {
	case g.At.IsZero():
		return client.ServerUnknown
	case modelserver.RefusesKey(g.Err):
		return client.ServerRefusing
	case g.Err != nil:
		return client.ServerDown
	case g.Busy:
		return client.ServerBusy
	}
	return client.ServerUp
}

// glancer asks a server for its models, one call at a time however many are looking.
type glancer struct {
	list func(ctx context.Context, last Glance) Glance

	mu     sync.Mutex // guards last and asking
	last   Glance
	asking chan struct{} // closed at the end of the call in progress; nil if there is none
}

func (l *glancer) latest() Glance {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.last
}

// mainLister lists the main server for its glancer, and so belongs to one call at a time.
type mainLister struct {
	paths    home.Paths
	lists    *Lists
	server   modelserver.Endpoint
	located  time.Time
	noOllama bool // it has refused to say what it has loaded
}

// LastGlance is Glance without asking.
func (m *Manager) LastGlance(external string) Glance {
	last := m.glances.latest()
	if last.External != external {
		last = Glance{External: external}
	}
	if external == "" {
		last.Models = m.Lists.models() // which outlast both Lemonade and the daemon
	}
	return last
}

// Loading names the models that GAIA's own Lemonade is bringing into memory, given those that are there. Its log
// tells of a load that went past gaiad, and the slot of one that has yet to begin, or that is not logged.
func (m *Manager) Loading(downloaded []modelserver.Model, loaded []client.LoadedModel) (names []string) {
	wanted := []string{m.Lemonade.Loading()}
	for _, holder := range m.Broker.Queue().Holders {
		if holder.Shared {
			wanted = append(wanted, holder.Model)
		}
	}
	for _, model := range downloaded {
		isLoaded := slices.ContainsFunc(loaded, func(other client.LoadedModel) bool { return model.Is(other.Name) })
		if !isLoaded && model.Recipe != "cloud" && slices.ContainsFunc(wanted, model.Is) {
			names = append(names, model.ID)
		}
	}
	return names
}

// Glance is for those who only watch. It starts nothing, is no use of the server, and asks only if the last answer is
// older than maxAge. external is the server's address, or "" for GAIA's own. At is zero if there is nothing recent to go by.
func (m *Manager) Glance(ctx context.Context, external string, maxAge time.Duration) Glance {
	wait := longWait
	if time.Since(m.LastGlance(external).At) < recentListing {
		wait = briefWait
	}
	return m.glances.glance(ctx, func() Glance { return m.LastGlance(external) }, maxAge, wait)
}

// GlanceBriefly is Glance for an external server that is one of several, none of which may hold up the others.
func (m *Manager) GlanceBriefly(ctx context.Context, external string) Glance {
	return m.glances.glance(ctx, func() Glance { return m.LastGlance(external) }, relistAfter, listingWait)
}

func (l *glancer) glance(ctx context.Context, latest func() Glance, maxAge, wait time.Duration) Glance {
	last := latest()
	if time.Since(last.At) < maxAge {
		return last
	}
	select {
	case <-l.ask(context.WithoutCancel(ctx), last):
	case <-time.After(wait):
	case <-ctx.Done():
	}
	last = latest()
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

func (l *mainLister) list(ctx context.Context, last Glance) Glance {
	next := Glance{External: last.External, Models: last.Models}
	server, err := l.locate(last)
	if err != nil {
		next.Err = err
		return next
	}
	if last.External == "" {
		next.Err = l.lists.refresh(ctx, server, glanceLimit)
		return next
	}
	limited, cancel := context.WithTimeout(ctx, glanceLimit)
	defer cancel()
	models, err := server.Models(limited)
	listed := err == nil
	if listed {
		next.Models = append([]modelserver.Model{}, models...)
		next.Loaded, err = l.loaded(ctx, server, models)
	}
	if errors.Is(err, context.DeadlineExceeded) && (listed || server.Live(ctx, extraLimit)) {
		next.Busy, next.Loaded = true, last.Loaded
	} else {
		next.Err = err
	}
	return next
}

// loaded asks an external server what it has in memory, which only Lemonade and Ollama say. It fails only by taking too long.
func (l *mainLister) loaded(ctx context.Context, server modelserver.Endpoint, models []modelserver.Model) ([]client.LoadedModel, error) {
	ctx, cancel := context.WithTimeout(ctx, extraLimit)
	defer cancel()
	var health modelserver.Health
	var err error
	if modelserver.IsLemonade(models) {
		health, err = server.Health(ctx)
	} else if len(models) > 0 && !l.noOllama {
		health.Loaded, err = server.OllamaLoaded(ctx)
		l.noOllama = modelserver.RefusalStatus(err) == http.StatusNotFound
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, err
	}
	return lemonade.LoadedModels(health), nil
}

// locate remembers an external server's key, as the credential store is slow and may ask its user.
func (l *mainLister) locate(last Glance) (_ modelserver.Endpoint, err error) {
	if last.External == "" {
		return lemonade.Own(l.paths)
	}
	if l.server.BaseURL != last.External || (modelserver.RefusesKey(last.Err) && time.Since(l.located) > keyMemory) {
		l.server, err = lemonade.Locate(l.paths)
		l.located, l.noOllama = time.Now(), false
	}
	return l.server, err
}

// FreedInSeconds is the time until an idle rule unloads a model or stops its server, if it stays unused. It is nil if none will.
func (m *Manager) FreedInSeconds(model string) (soonest *float64) {
	if m.Paused() != nil {
		return new(pauseLinger.Seconds()) // at most
	}
	if m.IsKept(model) {
		return nil
	}
	server := m.Leases.Use()
	for _, seconds := range []*float64{m.IdleSecondsLeft(model), server.UnloadInSeconds, server.StopInSeconds} {
		if seconds != nil && (soonest == nil || *seconds < *soonest) {
			soonest = seconds
		}
	}
	return soonest
}

// Expiry is the earliest time at which an idle rule frees a loaded model, even one that is in use. It is zero if none ever will.
func (m *Manager) Expiry(model string) time.Time {
	if seconds := m.FreedInSeconds(model); seconds != nil {
		return time.Now().Add(clock.Duration(*seconds))
	}
	prefs, _ := m.Prefs()
	config, unreadable := settings.LoadConfig(m.Paths.Config)
	if limit := prefs.idleLimit(model, config); limit > 0 && unreadable == nil && !m.IsKept(model) {
		return time.Now().Add(limit)
	}
	return time.Time{}
}
