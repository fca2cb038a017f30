package gateway

import (
	"cmp"
	"context"
	"crypto/tls"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"gaiad/client"
	"gaiad/daemon/internal/httpserver"
	"gaiad/internal/fault"
	"gaiad/internal/loopback"
	"gaiad/internal/settings"
	"gaiad/internal/watched"
)

// Port is the listener for apps with a key: whether it is open, where, and the settings that say so. It is safe for concurrent use.
type Port struct {
	Options
	Gateway  *Gateway
	life     context.Context // ends when the daemon begins to stop
	keys     keyStore
	settings watched.File[settings.Settings]
	refused  lastRefusal
	metrics  http.Handler
	state    atomic.Pointer[state]
	servers  sync.WaitGroup // the goroutines of every listener, past and present

	mu        sync.Mutex // guards the rest, and makes changes take turns
	listeners listeners  // nil while the port is closed
	ollama    ollamaPort
	secure    *tls.Config // that they serve
	server    *http.Server
}

// state is what was last applied. It is replaced, never changed.
type state struct {
	status  client.OpenAIStatus
	binding binding
	bindErr error
}

// NewPort returns a port that is closed.
func (g *Gateway) NewPort(life context.Context) *Port {
	p := &Port{Options: g.Options, Gateway: g, life: life, keys: keyStore{paths: g.Paths, events: g.Events}}
	p.keys.revoked, p.ollama.gateway = p.keyRevoked, g
	p.settings.Path, p.settings.Load = g.Paths.Settings(), settings.Load
	p.state.Store(&state{})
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
	saved, _ := p.settings.Get() // Bind has reported a fault
	if err := p.ollama.follow(ollamaPortOf(saved)); err != nil {
		p.Events.Warn("ollama.failed", "", "%v", err)
	}
}

// Close follows the gateway's, which has given every open request a proper ending.
func (p *Port) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.server != nil {
		httpserver.Close(p.server)
	}
	p.ollama.close()
	p.servers.Wait()
}

func isOnPort(x *exchange) bool { return x.caller.Key != "" || x.caller.TakesForOllama }

// Listening reports whether apps can count on the port.
func (p *Port) Listening() bool { return p.state.Load().status.Listening }

// Problems are Problem and, while the port is open, what keeps apps from being served there.
func (p *Port) Problems() (problems []error) {
	if err := p.Problem(); err != nil {
		problems = append(problems, err)
	}
	if p.Listening() {
		problems = append(problems, p.appProblems()...)
	}
	return problems
}

// State describes the port. The error is that of settings that cannot be read.
func (p *Port) State() (client.OpenAIStatus, error) {
	status := p.state.Load().status
	status.OpenRequests = len(p.Gateway.matching(func(x *exchange) bool { return isOnPort(x) && x.target.purpose != listing }))
	if err := p.Problem(); err != nil {
		status.Problem = err.Error()
	}
	saved, err := settings.Load(p.Paths.Settings())
	status.OllamaURL, _ = p.ollama.state(saved)
	return status, err
}

// Problem is an edit of the settings that the port has not followed, or why it could not be opened.
func (p *Port) Problem() error {
	applied := p.state.Load()
	saved, err := settings.Load(p.Paths.Settings())
	switch {
	case err != nil:
		return applied.bindErr
	case !saved.OpenAIEnabled && applied.status.Enabled:
		return fault.Errorf("openai_enabled has been turned off since gaiad started").Fix("run `gaiad openai disable` to apply that")
	case saved.OpenAIEnabled && !applied.status.Enabled:
		return fault.Errorf("the OpenAI port is closed, though openai_enabled is now set").Fix("run `gaiad openai enable` to apply that")
	case saved.OpenAIEnabled && saved.OpenAIPort != applied.status.Port:
		return fault.Errorf("openai_port has changed since gaiad started").Fix("run `gaiad openai enable` to apply that")
	case saved.OpenAIEnabled && bindingOf(saved) != applied.binding:
		return fault.Errorf("openai_listen or its certificate has changed since gaiad started").Fix("run `gaiad openai enable` to apply that")
	}
	_, ollamaProblem := p.ollama.state(saved)
	return cmp.Or(applied.bindErr, ollamaProblem)
}

// StatusOf is the state of the OpenAI port as far as the settings tell it.
func StatusOf(saved settings.Settings) client.OpenAIStatus {
	if !saved.OpenAIEnabled {
		return client.OpenAIStatus{Port: saved.OpenAIPort}
	}
	return bindingOf(saved).status()
}

// Enable opens the port, moves it, or rereads its certificate, and does as asked with Ollama's. If that fails, all stays as it was.
func (p *Port) Enable(request client.OpenAIEnable) error {
	return p.change(func(saved settings.Settings) error {
		wanted := saved
		wanted.OpenAIEnabled, wanted.OllamaEnabled = true, *cmp.Or(request.Ollama, &saved.OllamaEnabled)
		err := p.ollama.follow(ollamaPortOf(wanted))
		if request.Ollama == nil { // a port that Ollama has taken back stays a problem, and is no reason to keep the other closed
			err = nil
		}
		if err == nil {
			err = p.enableLocked(saved, request)
		}
		if err == nil && wanted.OllamaEnabled != saved.OllamaEnabled {
			err = settings.Set(p.Paths, "ollama_enabled", wanted.OllamaEnabled)
		}
		if err != nil {
			_ = p.ollama.follow(ollamaPortOf(saved)) // a failure shows as its problem
		}
		return err
	})
}

func (p *Port) enableLocked(saved settings.Settings, request client.OpenAIEnable) error {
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
		for _, x := range p.Gateway.matching(isOnPort) { // answers in progress go on
			x.endWait(fault.New(http.StatusServiceUnavailable, "gaiad's OpenAI port was closed").Fix("run `gaiad openai enable`"))
		}
		return p.ollama.follow(0)
	})
}

func (p *Port) change(change func(saved settings.Settings) error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.life.Err() != nil {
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
	server, status := httpserver.New(p, p.Events), p.state.Load().status
	p.server = server
	for _, listener := range p.listeners {
		p.servers.Go(func() { httpserver.Serve(server, listener, p.Events) })
	}
	p.Events.Info("openai.listening", "", "serving the OpenAI API at %s, as openai_enabled is set",
		strings.TrimSuffix(status.BaseURL+" and "+status.NetworkURL, " and "))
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
			_ = server.Shutdown(p.life)
			httpserver.Close(server)
		})
	}
}
