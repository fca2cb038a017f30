package overview

import (
	"context"
	"errors"
	"sync"
	"time"

	"gaiad/client"
	"gaiad/internal/home"
	"gaiad/internal/modelserver"
)

const (
	listLimit  = 2 * time.Second
	extraLimit = time.Second // for the health or liveness call that follows

	// A caller waits briefly for a slow server if it has a recent listing to fall back on.
	recentListing = 10 * time.Second
	briefWait     = 500 * time.Millisecond
	longWait      = listLimit + extraLimit + briefWait

	keyMemory = time.Minute // before a refused key is read again, which can raise a dialog
)

// listing is what the model server said when it was last asked.
type listing struct {
	external string // its address, or "" for GAIA's own
	at       time.Time
	err      error
	busy     bool                // alive, but it did not answer in time
	models   []modelserver.Model // kept through a failure; nil if it has never answered
	loaded   []client.LoadedModel
}

// lister asks the model server for its models, one call at a time however many are looking.
type lister struct {
	paths home.Paths

	mu     sync.Mutex // guards last and asking
	last   listing
	asking chan struct{} // closed at the end of the call in progress; nil if there is none

	// Only that call uses these.
	server  modelserver.Endpoint
	located time.Time
}

// known returns the last listing of a server, without asking.
func (l *lister) known(external string) listing {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.last.external != external {
		return listing{external: external}
	}
	return l.last
}

// read asks unless the last listing is younger than maxAge. Its time is zero if there is nothing recent to go by.
func (l *lister) read(ctx context.Context, external string, maxAge time.Duration) listing {
	last := l.known(external)
	if time.Since(last.at) < maxAge {
		return last
	}
	wait := longWait
	if time.Since(last.at) < recentListing {
		wait = briefWait
	}
	select {
	case <-l.ask(context.WithoutCancel(ctx), last):
	case <-time.After(wait):
	case <-ctx.Done():
	}
	last = l.known(external)
	if time.Since(last.at) > recentListing+longWait {
		last.at = time.Time{}
	}
	return last
}

func (l *lister) ask(ctx context.Context, last listing) <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.asking == nil {
		l.asking = make(chan struct{})
		go func() {
			next := l.list(ctx, last)
			l.mu.Lock()
			defer l.mu.Unlock()
			l.last, l.last.at = next, time.Now()
			close(l.asking)
			l.asking = nil
		}()
	}
	return l.asking
}

func (l *lister) list(ctx context.Context, last listing) listing {
	next := listing{external: last.external, models: last.models}
	server, err := l.locate(last)
	if err != nil {
		next.err = err
		return next
	}
	limited, cancel := context.WithTimeout(ctx, listLimit)
	defer cancel()
	models, err := server.Models(limited)
	switch {
	case errors.Is(err, context.DeadlineExceeded) && server.Live(ctx, extraLimit):
		next.busy, next.loaded = true, last.loaded
	case err != nil:
		next.err = err
	default:
		next.models = append([]modelserver.Model{}, models...)
	}
	if err == nil && server.External && len(models) > 0 && models[0].Recipe != "" { // only a Lemonade says what is loaded
		ctx, cancel := context.WithTimeout(ctx, extraLimit)
		defer cancel()
		health, _ := server.Health(ctx)
		next.loaded = health.Models()
	}
	return next
}

// locate remembers an external server's key, as the credential store is slow and may ask its user.
func (l *lister) locate(last listing) (_ modelserver.Endpoint, err error) {
	if last.external == "" {
		return modelserver.Own(l.paths)
	}
	if l.server.BaseURL != last.external || (modelserver.RefusesKey(last.err) && time.Since(l.located) > keyMemory) {
		l.server, err = modelserver.Locate(l.paths)
		l.located = time.Now()
	}
	return l.server, err
}
