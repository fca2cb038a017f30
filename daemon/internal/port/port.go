// Package port owns the listener of the OpenAI-compatible endpoint: whether it is open, where, and
// the settings that say so. What is served there is package openai's.
package port

import (
	"cmp"
	"context"
	"crypto/tls"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"gaiad/broker"
	"gaiad/client"
	"gaiad/daemon/internal/httpserver"
	"gaiad/daemon/internal/models"
	"gaiad/internal/events"
	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/loopback"
	"gaiad/internal/modelserver"
	"gaiad/internal/settings"
	"gaiad/internal/slot"
	"gaiad/relay/openai"
)

// Options are the parts that a Port works with.
type Options struct {
	Life   context.Context // ends when the daemon begins to stop
	Paths  home.Paths
	Events *events.Journal
	Models *models.Manager
	Broker *broker.Broker
	OnIdle func()
}

// Port is safe for concurrent use.
type Port struct {
	Options
	Handler *openai.Handler
	metrics http.Handler
	state   atomic.Pointer[state]
	servers sync.WaitGroup // the goroutines of every listener, past and present

	mu        sync.Mutex  // guards the rest, and makes changes take turns
	listeners listeners   // nil while the port is closed
	secure    *tls.Config // that they serve
	server    *http.Server
}

// state is what was last applied. It is replaced, never changed.
type state struct {
	status  client.OpenAIStatus
	binding binding
	bindErr error
}

// New returns a port that is closed.
func New(options Options) *Port {
	p := &Port{Options: options}
	p.state.Store(&state{})
	p.Handler = openai.New(openai.Options{
		Host: host{options.Models, options.Broker}, Paths: options.Paths, Events: options.Events, OnIdle: options.OnIdle,
		Metrics: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { p.metrics.ServeHTTP(w, r) }),
	})
	return p
}

// ServeMetrics says what answers GET /metrics. It is called before Serve.
func (p *Port) ServeMetrics(metrics http.Handler) { p.metrics = metrics }

// Bind takes the port if the settings enable it. A failure leaves it closed, and is reported as its problem.
func (p *Port) Bind() {
	saved, err := settings.Load(p.Paths.Settings())
	p.state.Store(&state{status: StatusOf(saved), binding: bindingOf(saved)})
	if err == nil && saved.OpenAIEnabled {
		err = p.openLocked(saved, bindingOf(saved))
		if err != nil {
			p.state.Store(&state{StatusOf(saved), bindingOf(saved), err})
		}
	}
	if err != nil {
		p.Events.Warn("openai.failed", "", "the OpenAI port stays closed: %v", err)
	}
}

// Serve answers on the port that Bind took, if any.
func (p *Port) Serve() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.listeners != nil && p.server == nil {
		p.serveLocked()
	}
}

// Drain refuses new requests, for a restart.
func (p *Port) Drain() { p.Handler.Drain() }

// Close gives every open request a proper ending.
func (p *Port) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.Handler.Close(func() {
		if p.server != nil {
			httpserver.Close(p.server)
		}
	})
	p.servers.Wait()
}

// Listening reports whether apps can count on the port.
func (p *Port) Listening() bool { return p.state.Load().status.Listening }

// RefreshLists is called before Lemonade stops.
func (p *Port) RefreshLists(ctx context.Context) {
	if p.Listening() {
		p.Handler.RefreshLists(ctx)
	}
}

// Problems are Problem and, while the port is open, what keeps apps from being served there.
func (p *Port) Problems() (problems []error) {
	if err := p.Problem(); err != nil {
		problems = append(problems, err)
	}
	if p.Listening() {
		problems = append(problems, p.Handler.Problems()...)
	}
	return problems
}

// Busy reports whether a request is open. It never waits.
func (p *Port) Busy() bool { return p.Handler.Open() > 0 }

// State describes the port. The error is that of settings that cannot be read.
func (p *Port) State() (client.OpenAIStatus, error) {
	status := p.state.Load().status
	status.OpenRequests = p.Handler.Open()
	if err := p.Problem(); err != nil {
		status.Problem = err.Error()
	}
	_, err := settings.Load(p.Paths.Settings())
	return status, err
}

// Problem is an edit of the settings that the port has not followed, or why it could not be opened.
func (p *Port) Problem() error {
	applied := p.state.Load()
	saved, err := settings.Load(p.Paths.Settings())
	switch {
	case err != nil:
	case !saved.OpenAIEnabled && applied.status.Enabled:
		return fault.Errorf("openai_enabled has been turned off since gaiad started").Fix("run `gaiad openai disable` to apply that")
	case saved.OpenAIEnabled && !applied.status.Enabled:
		return fault.Errorf("the OpenAI port is closed, though openai_enabled is now set").Fix("run `gaiad openai enable` to apply that")
	case saved.OpenAIEnabled && saved.OpenAIPort != applied.status.Port:
		return fault.Errorf("openai_port has changed since gaiad started").Fix("run `gaiad openai enable` to apply that")
	case saved.OpenAIEnabled && bindingOf(saved) != applied.binding:
		return fault.Errorf("openai_listen or its certificate has changed since gaiad started").Fix("run `gaiad openai enable` to apply that")
	}
	return applied.bindErr
}

// StatusOf is the state of the OpenAI port as far as the settings tell it.
func StatusOf(saved settings.Settings) client.OpenAIStatus {
	if !saved.OpenAIEnabled {
		return client.OpenAIStatus{Port: saved.OpenAIPort}
	}
	return bindingOf(saved).status()
}

// Enable opens the port, moves it, or rereads its certificate. If that fails, all stays as it was.
func (p *Port) Enable(request client.OpenAIEnable) error {
	return p.change(func(saved settings.Settings) error {
		applied := p.state.Load().binding
		wanted, err := bindingOf(saved).with(request)
		if err != nil {
			return err
		}
		if p.listeners != nil {
			wanted.port = cmp.Or(wanted.port, applied.port)
			if wanted == applied && wanted.cert == "" {
				return p.save(saved, wanted)
			}
		}
		err = p.openLocked(saved, wanted)
		if p.listeners != nil && p.server == nil {
			p.serveLocked()
		}
		return err
	})
}

// Disable closes the port, and turns away the requests that are still waiting.
func (p *Port) Disable() error {
	return p.change(func(saved settings.Settings) error {
		if saved.OpenAIEnabled {
			if err := settings.Set(p.Paths, "openai_enabled", false); err != nil {
				return err
			}
		}
		if p.listeners != nil {
			p.Events.Info("openai.closed", "", "closed the OpenAI port: a client asked for that")
		}
		p.retireLocked()
		p.state.Store(&state{status: client.OpenAIStatus{Port: saved.OpenAIPort}})
		p.Handler.TurnAway(fault.New(http.StatusServiceUnavailable, "gaiad's OpenAI port was closed").Fix("run `gaiad openai enable`"))
		return nil
	})
}

func (p *Port) change(change func(saved settings.Settings) error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.Life.Err() != nil {
		return fault.Stopping()
	}
	saved, err := settings.Load(p.Paths.Settings())
	if err != nil {
		return fault.New(http.StatusConflict, "%w", err)
	}
	return change(saved)
}

// openLocked replaces the listeners with those of wanted, and saves it for the next start.
func (p *Port) openLocked(saved settings.Settings, wanted binding) error {
	secure, err := wanted.loadTLS()
	if err != nil {
		return err
	}
	if applied := p.state.Load().binding; p.listeners != nil && wanted.port == applied.port {
		p.retireLocked() // its sockets are in the way
		defer p.restoreLocked(applied)
	}
	opened, err := wanted.listen(secure)
	if err != nil {
		return err
	}
	wanted.port = loopback.Port(opened[0])
	if err := p.save(saved, wanted); err != nil {
		opened.close()
		return err
	}
	p.retireLocked()
	p.listeners, p.secure = opened, secure
	status := wanted.status()
	status.Listening = true
	p.state.Store(&state{status: status, binding: wanted})
	return nil
}

// restoreLocked listens as before, unless the port has been opened anew.
func (p *Port) restoreLocked(before binding) {
	if p.listeners != nil {
		return
	}
	var err error
	p.listeners, err = before.listen(p.secure)
	if err != nil {
		p.state.Store(&state{before.status(), before, err})
	}
}

func (p *Port) save(saved settings.Settings, opened binding) error {
	if saved.OpenAIEnabled && bindingOf(saved) == opened {
		return nil
	}
	return settings.Save(p.Paths, opened.changes())
}

func (p *Port) serveLocked() {
	server, status := httpserver.New(p.Handler, p.Events), p.state.Load().status
	p.server = server
	for _, listener := range p.listeners {
		p.servers.Go(func() { _ = server.Serve(listener) })
	}
	p.Events.Info("openai.listening", "", "serving the OpenAI API at %s, as openai_enabled is set", strings.TrimSuffix(status.BaseURL+" and "+status.NetworkURL, " and "))
	if status.Warning != "" {
		p.Events.Warn("openai.unencrypted", "", "%s", status.Warning)
	}
}

// retireLocked closes the port at once, and lets the requests that came through it end in their own time.
func (p *Port) retireLocked() {
	server := p.server
	p.listeners.close()
	p.listeners, p.server = nil, nil
	if server != nil {
		server.SetKeepAlivesEnabled(false)
		p.servers.Go(func() {
			_ = server.Shutdown(p.Life)
			httpserver.Close(server)
		})
	}
}

// host is the daemon as the endpoint sees it.
type host struct {
	models *models.Manager
	broker *broker.Broker
}

func (h host) Wake(ctx context.Context) (modelserver.Endpoint, error) { return h.models.Wake(ctx) }

func (h host) Prepare(ctx context.Context, model, key string) (string, error) {
	return h.models.Prepare(ctx, model, key)
}

func (h host) Locate() (modelserver.Endpoint, error) { return modelserver.Locate(h.models.Paths) }

func (h host) Unload(ctx context.Context, key, model string) error {
	return h.models.UnloadUnlessKept(ctx, model, "a request of "+key+" had keep_alive 0")
}

func (h host) HoldSlot(ctx context.Context, key, model string, priority client.Priority) (func(), error) {
	return h.broker.Hold(ctx, requestOf(slot.Claim{Key: key, Model: model, Priority: priority}), nil)
}

// EnterSlot is what the endpoint calls in place of HoldSlot.
func (h host) EnterSlot(ctx context.Context, claim slot.Claim) (slot.Turn, error) {
	request := requestOf(claim)
	request.Work = &claim.Work
	return h.broker.Enter(ctx, request, nil)
}

func requestOf(claim slot.Claim) broker.Request {
	return broker.Request{Model: claim.Model, Priority: claim.Priority, Holder: slot.KeyHolder(claim.Key), Name: claim.Key, MaxHold: openai.AnswerLimit}
}
