package daemon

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
	"gaiad/internal/fault"
	"gaiad/internal/loopback"
	"gaiad/internal/modelserver"
	"gaiad/internal/settings"
	"gaiad/relay/openai"
)

// gaiad chooses among these ports. They lie below those that the system hands out at random, any of
// which some connection might be using at the next start.
const firstOpenAIPort, lastOpenAIPort = 13310, 13409

// openAIPort is the steady, OpenAI-compatible listener.
type openAIPort struct {
	handler *openai.Handler
	kept    keptModels
	state   atomic.Pointer[client.OpenAIStatus]

	mu       sync.Mutex   // guards the rest, and makes changes take turns
	listener net.Listener // nil while the port is closed
	server   *http.Server
}

// openOpenAI builds d.openAI. It binds the port already, so that an app can connect once `gaiad start` returns.
func (d *daemon) openOpenAI() {
	d.openAI = &openAIPort{handler: openai.New(openai.Options{
		Host: openAIHost{d}, Paths: d.paths, Events: d.events, OnIdle: d.workEnded,
		Metrics: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { d.metricsHandler().ServeHTTP(w, r) }),
	})}
	saved, unreadable := settings.Load(d.paths.Settings())
	var err error
	if unreadable == nil && saved.OpenAIEnabled {
		if d.openAI.listener, err = d.bindOpenAI(saved, saved.OpenAIPort); err == nil {
			saved.OpenAIPort = loopback.Port(d.openAI.listener)
		}
	}
	state := OpenAIStatusOf(saved)
	if state.Listening = d.openAI.listener != nil; err != nil {
		state.Problem = err.Error()
	}
	if err = cmp.Or(unreadable, err); err != nil {
		d.events.Warn("openai.failed", "", "the OpenAI port stays closed: %v", err)
	}
	d.openAI.state.Store(&state)
}

// OpenAIStatusOf is the state of the OpenAI port as far as the settings tell it.
func OpenAIStatusOf(saved settings.Settings) client.OpenAIStatus {
	state := client.OpenAIStatus{Enabled: saved.OpenAIEnabled, Port: saved.OpenAIPort}
	if state.Enabled && state.Port != 0 {
		state.BaseURL = loopback.URL(state.Port) + "/v1"
	}
	return state
}

// startOpenAI serves the port if it is open, and loads the models that are to be ready.
func (d *daemon) startOpenAI() {
	d.openAI.mu.Lock()
	defer d.openAI.mu.Unlock()
	if d.openAI.listener != nil && d.openAI.server == nil {
		d.serveOpenAILocked(d.openAI.listener)
	}
	d.startModels()
}

// closeOpenAI gives every open request a proper ending.
func (d *daemon) closeOpenAI() {
	d.openAI.mu.Lock()
	defer d.openAI.mu.Unlock()
	d.openAI.handler.Close(func() {
		if d.openAI.server != nil {
			closeServer(d.openAI.server)
		}
	})
}

// openAIEnabled reports whether apps count on the port, which keeps a scratch home from exiting when idle.
func (d *daemon) openAIEnabled() bool { return d.openAI.state.Load().Listening }

// openAIBusy reports whether a request is open on the port. It never waits.
func (d *daemon) openAIBusy() bool { return d.openAI.handler.Open() > 0 }

// drainOpenAI refuses new requests, for a restart.
func (d *daemon) drainOpenAI() { d.openAI.handler.Drain() }

// openAIState describes the port, and points out an edit of the settings that it has not followed.
func (d *daemon) openAIState() (state client.OpenAIStatus, unreadable error) {
	state = *d.openAI.state.Load()
	state.OpenRequests = d.openAI.handler.Open()
	saved, unreadable := settings.Load(d.paths.Settings())
	switch {
	case unreadable != nil:
	case !saved.OpenAIEnabled && state.Enabled:
		state.Problem = "openai_enabled has been turned off since gaiad started; run `gaiad openai disable` to apply that"
	case saved.OpenAIEnabled && !state.Enabled:
		state.Problem = "the OpenAI port is closed, though openai_enabled is now set; run `gaiad openai enable` to apply that"
	case saved.OpenAIEnabled && saved.OpenAIPort != state.Port:
		state.Problem = "openai_port has changed since gaiad started; run `gaiad openai enable` to apply that"
	}
	return state, unreadable
}

// enableOpenAI opens the port, or moves it. If that fails, all stays as it was.
func (d *daemon) enableOpenAI(port int) error {
	return d.changeOpenAI(func(saved settings.Settings) error {
		port = cmp.Or(port, saved.OpenAIPort)
		if open := d.openAI.listener; open != nil && (port == 0 || port == loopback.Port(open)) {
			return d.saveOpenAI(saved, loopback.Port(open))
		}
		listener, err := d.bindOpenAI(saved, port)
		if err != nil {
			return err
		}
		d.retireOpenAILocked()
		d.serveOpenAILocked(listener)
		return nil
	})
}

func (d *daemon) disableOpenAI() error {
	return d.changeOpenAI(func(saved settings.Settings) error {
		if saved.OpenAIEnabled {
			if err := settings.Set(d.paths, "openai_enabled", false); err != nil {
				return err
			}
		}
		if d.openAI.listener != nil {
			d.events.Info("openai.closed", "", "closed the OpenAI port: a client asked for that")
		}
		d.retireOpenAILocked()
		d.openAI.state.Store(&client.OpenAIStatus{Port: saved.OpenAIPort})
		d.openAI.handler.TurnAway(fault.New(http.StatusServiceUnavailable, "gaiad's OpenAI port was closed").Fix("run `gaiad openai enable`"))
		return nil
	})
}

func (d *daemon) changeOpenAI(change func(saved settings.Settings) error) error {
	d.openAI.mu.Lock()
	defer d.openAI.mu.Unlock()
	if d.life.Err() != nil {
		return fault.Stopping()
	}
	saved, err := settings.Load(d.paths.Settings())
	if err != nil {
		return fault.New(http.StatusConflict, "%w", err)
	}
	return change(saved)
}

// bindOpenAI takes a port, or chooses one if port is 0, and saves it for the next start.
func (d *daemon) bindOpenAI(saved settings.Settings, port int) (net.Listener, error) {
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
	if err := d.saveOpenAI(saved, loopback.Port(listener)); err != nil {
		_ = listener.Close()
		return nil, err
	}
	return listener, nil
}

func (d *daemon) saveOpenAI(saved settings.Settings, port int) error {
	if saved.OpenAIEnabled && saved.OpenAIPort == port {
		return nil
	}
	return settings.Save(d.paths, settings.Changes{"openai_enabled": true, "openai_port": port})
}

func (d *daemon) serveOpenAILocked(listener net.Listener) {
	server := d.newServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer d.logPanic()
		d.openAI.handler.ServeHTTP(w, r)
	}))
	d.openAI.listener, d.openAI.server = listener, server
	d.workers.Go(func() { _ = server.Serve(listener) })
	state := OpenAIStatusOf(settings.Settings{OpenAIEnabled: true, OpenAIPort: loopback.Port(listener)})
	state.Listening = true
	d.openAI.state.Store(&state)
	d.events.Info("openai.listening", "", "serving the OpenAI API at %s, as openai_enabled is set", state.BaseURL)
}

// retireOpenAILocked closes the port at once, and lets the requests that came through it end in their own time.
func (d *daemon) retireOpenAILocked() {
	listener, server := d.openAI.listener, d.openAI.server
	if d.openAI.listener, d.openAI.server = nil, nil; listener != nil {
		_ = listener.Close()
	}
	if server != nil {
		server.SetKeepAlivesEnabled(false)
		d.background(func(ctx context.Context) {
			_ = server.Shutdown(ctx)
			closeServer(server)
		})
	}
}

// wakeServer returns the model server in use, and starts it if it is GAIA's own.
func (d *daemon) wakeServer(ctx context.Context) (server modelserver.Endpoint, err error) {
	target, err := modelserver.Choose(d.paths)
	if err == nil && !target.External() {
		d.leases.Needed()
		if system, found := modelserver.System(ctx, d.paths); found {
			return system, nil
		}
		_, err = d.lemonade.Ensure(ctx, "a request for a model needs it")
	}
	if err == nil {
		server, err = modelserver.Locate(d.paths)
	}
	if err != nil && fault.Status(err) != http.StatusServiceUnavailable {
		err = fault.New(http.StatusServiceUnavailable, "%w", err)
	}
	return server, err
}

// openAIHost is the daemon as the endpoint sees it.
type openAIHost struct{ *daemon }

func (h openAIHost) Wake(ctx context.Context) (modelserver.Endpoint, error) { return h.wakeServer(ctx) }

// HoldSlot marks the holder as a key, or one named like an agent would lose the slot when that agent ended.
func (h openAIHost) HoldSlot(ctx context.Context, key, model string, priority client.Priority) (func(), error) {
	return h.broker.Hold(ctx, broker.Request{Model: model, Priority: priority, Holder: "openai:" + key, Name: key, MaxHold: openai.AnswerLimit}, nil)
}
