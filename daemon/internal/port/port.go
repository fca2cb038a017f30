// Package port owns the listener of the OpenAI-compatible endpoint: whether it is open, where, and
// the settings that say so. What is served there is package openai's.
package port

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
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

// gaiad chooses among these ports. They lie below those that the system hands out at random, any of
// which some connection might be using at the next start.
const firstOpenAIPort, lastOpenAIPort = 13310, 13409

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

	mu       sync.Mutex   // guards the rest, and makes changes take turns
	listener net.Listener // nil while the port is closed
	server   *http.Server
}

// state is what was last applied. It is replaced, never changed.
type state struct {
	status  client.OpenAIStatus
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
	var bindErr error
	if err == nil && saved.OpenAIEnabled {
		p.listener, bindErr = p.bind(saved, saved.OpenAIPort)
	}
	if p.listener != nil {
		saved.OpenAIPort = loopback.Port(p.listener)
	}
	status := StatusOf(saved)
	status.Listening = p.listener != nil
	p.state.Store(&state{status, bindErr})
	if err := cmp.Or(err, bindErr); err != nil {
		p.Events.Warn("openai.failed", "", "the OpenAI port stays closed: %v", err)
	}
}

// Serve answers on the port that Bind took, if any.
func (p *Port) Serve() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.listener != nil && p.server == nil {
		p.serveLocked(p.listener)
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
	}
	return applied.bindErr
}

// StatusOf is the state of the OpenAI port as far as the settings tell it.
func StatusOf(saved settings.Settings) client.OpenAIStatus {
	state := client.OpenAIStatus{Enabled: saved.OpenAIEnabled, Port: saved.OpenAIPort}
	if state.Enabled && state.Port != 0 {
		state.BaseURL = loopback.URL(state.Port) + "/v1"
	}
	return state
}

// Enable opens the port, or moves it. If that fails, all stays as it was.
func (p *Port) Enable(port int) error {
	return p.change(func(saved settings.Settings) error {
		port = cmp.Or(port, saved.OpenAIPort)
		if open := p.listener; open != nil && (port == 0 || port == loopback.Port(open)) {
			return p.save(saved, loopback.Port(open))
		}
		listener, err := p.bind(saved, port)
		if err != nil {
			return err
		}
		p.retireLocked()
		p.serveLocked(listener)
		return nil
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
		if p.listener != nil {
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

// bind takes a port, or chooses one if port is 0, and saves it for the next start.
func (p *Port) bind(saved settings.Settings, port int) (net.Listener, error) {
	listener, err := loopback.Listen(cmp.Or(port, firstOpenAIPort))
	for next := firstOpenAIPort + 1; err != nil && port == 0 && next <= lastOpenAIPort; next++ {
		listener, err = loopback.Listen(next)
	}
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return nil, fault.New(http.StatusConflict, "cannot listen on %v: %w", failure.Addr, failure.Err).
			Fix("free that port and run `gaiad openai enable`, or choose another with `gaiad openai enable --port N`")
	}
	if err != nil {
		return nil, err
	}
	if err := p.save(saved, loopback.Port(listener)); err != nil {
		_ = listener.Close()
		return nil, err
	}
	return listener, nil
}

func (p *Port) save(saved settings.Settings, port int) error {
	if saved.OpenAIEnabled && saved.OpenAIPort == port {
		return nil
	}
	return settings.Save(p.Paths, settings.Changes{"openai_enabled": true, "openai_port": port})
}

func (p *Port) serveLocked(listener net.Listener) {
	server := httpserver.New(p.Handler, p.Events)
	p.listener, p.server = listener, server
	p.servers.Go(func() { _ = server.Serve(listener) })
	status := StatusOf(settings.Settings{OpenAIEnabled: true, OpenAIPort: loopback.Port(listener)})
	status.Listening = true
	p.state.Store(&state{status: status})
	p.Events.Info("openai.listening", "", "serving the OpenAI API at %s, as openai_enabled is set", status.BaseURL)
}

// retireLocked closes the port at once, and lets the requests that came through it end in their own time.
func (p *Port) retireLocked() {
	listener, server := p.listener, p.server
	p.listener, p.server = nil, nil
	if listener != nil {
		_ = listener.Close()
	}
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

func (h host) HoldSlot(ctx context.Context, key, model string, priority client.Priority) (func(), error) {
	return h.broker.Hold(ctx, requestOf(slot.Claim{Key: key, Model: model, Priority: priority}), nil)
}

// EnterSlot is what the endpoint calls in place of HoldSlot.
func (h host) EnterSlot(ctx context.Context, claim slot.Claim) (slot.Turn, error) {
	request := requestOf(claim)
	request.Work = &claim.Work
	return h.broker.Enter(ctx, request, nil)
}

// requestOf marks the holder as a key, or one named like an agent would lose the slot when that agent ended.
func requestOf(claim slot.Claim) broker.Request {
	return broker.Request{Model: claim.Model, Priority: claim.Priority, Holder: "openai:" + claim.Key, Name: claim.Key, MaxHold: openai.AnswerLimit}
}
