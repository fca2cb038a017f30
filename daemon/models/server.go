package models

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"gaiad/client"
	"gaiad/internal/clock"
	"gaiad/internal/fault"
	"gaiad/internal/modelserver"
	"gaiad/internal/watched"
	"gaiad/lemonade"
)

const (
	wakeLimit   = time.Minute     // for a Lemonade that is slow to answer after the machine has slept
	listLimit   = 3 * time.Second // Lemonade lists nothing while it swaps a model
	watchEvery  = 5 * time.Second
	frozenAfter = 4                // checks in a row
	relistAfter = 10 * time.Second // others add and remove models too
)

// Server is a model server, as it was found.
type Server struct {
	Name string // empty for the main one
	modelserver.Endpoint
	choice, state *watched.Stamp // of the files that say which server is used, and where ours runs

	listed  atomic.Pointer[[]modelserver.Model] // the downloaded models; nil until it has listed them
	listing sync.Mutex                          // guards asked, and has callers share one call
	asked   time.Time
}

// Wake returns the server in use once it is healthy, and starts it if it is GAIA's own. Every failure is a 503.
func (m *Manager) Wake(ctx context.Context) (*Server, error) {
	choice := watched.NewStamp(m.Paths.Config)
	target, err := lemonade.InUse(ctx, m.Paths)
	if err == nil && !target.External() {
		_, err = m.EnsureOwn(ctx, client.LaunchRequest{}, "a request for a model needs it")
	}
	if err != nil {
		return nil, unavailable(err)
	}
	endpoint, err := target.Locate(m.Paths)
	if err != nil {
		return nil, unavailable(err)
	}
	if known := m.known(); known != nil && known.Endpoint == endpoint {
		return known, nil
	}
	server := &Server{Endpoint: endpoint, choice: choice, state: watched.NewStamp(lemonade.StatePath(m.Paths))}
	m.current.Store(server)
	return server, nil
}

func unavailable(err error) error {
	if fault.Status(err) == http.StatusServiceUnavailable {
		return err
	}
	return fault.New(http.StatusServiceUnavailable, "%w", err)
}

// EnsureOwn returns GAIA's own Lemonade once it is healthy, and begins its idle time again.
func (m *Manager) EnsureOwn(ctx context.Context, request client.LaunchRequest, reason string) (client.Lemonade, error) {
	m.Leases.Needed()
	return m.Lemonade.Launch(ctx, request, reason)
}

// known is nil unless the server that was last found is still the one in use.
func (m *Manager) known() *Server {
	if server := m.current.Load(); server != nil && !server.choice.Outdated() && !server.state.Outdated() {
		return server
	}
	return nil
}

// Awake reports whether a request would find the server without waiting for it.
func (m *Manager) Awake() bool {
	_, err := m.Locate()
	return !errors.Is(err, lemonade.ErrStopped)
}

// Locate starts nothing, and may return lemonade.ErrStopped. A server that only it has found may not be ready, and so is not remembered.
func (m *Manager) Locate() (*Server, error) {
	if server := m.known(); server != nil {
		return server, nil
	}
	endpoint, err := lemonade.Locate(m.Paths)
	if err != nil {
		return nil, unavailable(err)
	}
	return &Server{Endpoint: endpoint}, nil
}

// ForgetServer is for a change of server, after which the old one may still answer.
func (m *Manager) ForgetServer() { m.current.Store(nil) }

// WithServer calls work with the server in use, which it wakes if need be. After a failure that may pass,
// it looks for the server afresh and calls work once more.
func (m *Manager) WithServer(ctx context.Context, work func(*Server) error) (err error) {
	for range 2 {
		server, asleep := m.awaitServer(ctx)
		if asleep != nil {
			return asleep
		}
		err = work(server)
		if !modelserver.IsTransient(err) || ctx.Err() != nil {
			return err
		}
		m.current.CompareAndSwap(server, nil)
	}
	return err
}

func (m *Manager) awaitServer(ctx context.Context) (*Server, error) {
	if server := m.known(); server != nil {
		return server, nil
	}
	return persist(ctx, m.Wake)
}

// persist waits out a server that says that it will soon be ready.
func persist(ctx context.Context, wake func(context.Context) (*Server, error)) (*Server, error) {
	for deadline := time.Now().Add(wakeLimit); ; {
		server, err := wake(ctx)
		refusal, _ := errors.AsType[*fault.Error](err)
		if refusal == nil || refusal.RetryAfter == 0 || time.Now().After(deadline) {
			return server, cmp.Or(context.Cause(ctx), err)
		}
		if cause := clock.Sleep(ctx, refusal.RetryAfter); cause != nil {
			return nil, cause
		}
	}
}

// endpointOf returns a way to the server that a request names, or else to the one in use.
func (m *Manager) endpointOf(named *client.NamedServer) func(context.Context) (modelserver.Endpoint, error) {
	return func(ctx context.Context) (modelserver.Endpoint, error) {
		if named != nil {
			return modelserver.Endpoint{BaseURL: named.BaseURL, Key: named.APIKey, External: true}, nil
		}
		server, err := m.Wake(ctx)
		if err != nil {
			return modelserver.Endpoint{}, err
		}
		return server.Endpoint, nil
	}
}

// find looks a name up among the downloaded models. It asks the server only for a name that the last list lacked.
func (s *Server) find(ctx context.Context, name string) (model modelserver.Model, found bool) {
	if listed := s.listed.Load(); listed != nil {
		model, found = modelserver.Find(*listed, name)
	}
	if found {
		return model, true
	}
	return modelserver.Find(s.downloaded(ctx), name)
}

// downloaded is a recent list of the downloaded models, or nil if the server has never given one.
func (s *Server) downloaded(ctx context.Context) []modelserver.Model {
	s.listing.Lock()
	defer s.listing.Unlock()
	if s.asked.IsZero() || time.Since(s.asked) >= relistAfter {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), listLimit) // others wait for the same list
		defer cancel()
		if models, err := s.Models(ctx); err == nil {
			s.listed.Store(new(append([]modelserver.Model{}, models...)))
		}
		s.asked = time.Now()
	}
	return s.lastList()
}

// downloadedAtOnce waits only for the first list. An old one serves while the next is fetched, for listLimit at most.
func (s *Server) downloadedAtOnce(ctx context.Context) []modelserver.Model {
	listed := s.listed.Load()
	if listed == nil {
		return s.downloaded(ctx)
	}
	if s.listing.TryLock() {
		defer s.listing.Unlock()
		if time.Since(s.asked) >= relistAfter {
			go s.downloaded(ctx)
		}
	}
	return *listed
}

func (s *Server) lastList() []modelserver.Model {
	return *cmp.Or(s.listed.Load(), new([]modelserver.Model))
}

// Changed follows a download, an import or a removal.
func (m *Manager) Changed() {
	m.RefreshList(m.Life)
	if server := m.current.Load(); server != nil {
		server.listing.Lock()
		defer server.listing.Unlock()
		server.listed.Store(nil)
		server.asked = time.Time{}
	}
}

// usesExternal is false if the settings cannot be read, so that the caller goes on to meet that error.
func (m *Manager) usesExternal() bool {
	server, err := m.Locate()
	return err == nil && server.External
}

// Watch looks after the server while a request waits for it, until stop is called. GAIA's own Lemonade is replaced if it
// has frozen, which ends the request's connection. For an external one that has, giveUp is called.
func (m *Manager) Watch(server *Server, isLemonade bool, giveUp func(error)) (stop func()) {
	ctx, cancel := context.WithCancel(m.Life)
	timer := time.AfterFunc(watchEvery, func() {
		for silences := 0; ctx.Err() == nil; _ = clock.Sleep(ctx, watchEvery) {
			silences++
			if m.responds(ctx, server, isLemonade) {
				silences = 0
			}
			if silences == frozenAfter && ctx.Err() == nil {
				giveUp(fault.New(http.StatusBadGateway, "the model server at %s has stopped responding", server.BaseURL).Fix("restart it"))
			}
		}
	})
	return func() {
		timer.Stop()
		cancel()
	}
}

// responds is true of a server that has no way to show it, as some answer nothing else during a request.
func (m *Manager) responds(ctx context.Context, server *Server, isLemonade bool) bool {
	switch {
	case !server.External && !server.Live(ctx, watchEvery):
		_, _ = m.Lemonade.Launch(ctx, client.LaunchRequest{}, "a request waits for it") // which replaces one that stays silent
	case server.External && isLemonade:
		limited, cancel := context.WithTimeout(ctx, watchEvery)
		defer cancel()
		return server.Live(limited, 2*watchEvery) || limited.Err() == nil // a proxy in front of it may refuse the route
	}
	return true
}
