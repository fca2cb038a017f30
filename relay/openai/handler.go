// Package openai is the OpenAI-compatible endpoint: one steady address, with keys of its own, at
// which any app's requests take their turn in the model slot. It also passes on Anthropic's and Ollama's APIs.
package openai

import (
	"context"
	"net/http"
	"sync"
	"time"

	"gaiad/client"
	"gaiad/internal/events"
	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/inflight"
	"gaiad/internal/modelserver"
	"gaiad/internal/remedy"
	"gaiad/internal/settings"
)

// maxOpen bounds the requests of one key at one priority, so that a flood shuts nobody else out.
const maxOpen = 512

// Host is the daemon, as the endpoint needs it.
type Host interface {
	// Wake returns the model server in use, starting it if it is GAIA's own. It may be slow.
	Wake(ctx context.Context) (modelserver.Endpoint, error)
	// HoldSlot waits for the model slot under a key's name.
	HoldSlot(ctx context.Context, key, model string, priority client.Priority) (release func(), err error)
}

// managingHost is a Host that owns the server. With any other, a listing wakes the server and nothing is unloaded.
type managingHost interface {
	// Locate returns the server in use, or modelserver.ErrStopped.
	Locate() (modelserver.Endpoint, error)
	// Unload frees a model once nobody is using it.
	Unload(ctx context.Context, key, model string) error
}

// Options configure a Handler.
type Options struct {
	Host    Host
	Paths   home.Paths
	Events  *events.Journal
	Metrics http.Handler // answers GET /metrics
	OnIdle  func()       // called when the last request ends; it must not block
}

// Handler serves the endpoint. It checks its callers itself.
type Handler struct {
	options   Options
	keys      keyStore
	settings  watched[settings.Settings]
	prefs     watched[modelserver.Prefs]
	lists     lastLists
	refused   lastRefusal
	servers   *servers
	requests  inflight.Counter
	listings  inflight.Counter // which are no use of the server, and so keep nothing awake
	usage     usage
	unloading sync.Map // the models whose unload is queued

	life    context.Context // bounds the calls to the model server
	endLife context.CancelCauseFunc

	mu        sync.Mutex // guards the rest
	exchanges map[*exchange]struct{}
	claims    map[claim]int
	draining  bool
}

// claim is the standing with which a request queues.
type claim struct {
	key      string
	priority client.Priority
}

// New returns a handler. It reads nothing until it is used.
func New(options Options) *Handler {
	h := &Handler{
		options: options, requests: inflight.Counter{OnIdle: options.OnIdle}, servers: newServers(options.Host, options.Paths),
		keys:  keyStore{paths: options.Paths, events: options.Events},
		lists: lastLists{paths: options.Paths}, listings: inflight.Counter{OnIdle: func() {}},
		exchanges: map[*exchange]struct{}{}, claims: map[claim]int{},
	}
	h.settings.path, h.prefs.path = options.Paths.Settings(), modelserver.PrefsPath(options.Paths)
	h.settings.load = func() (settings.Settings, error) { return settings.Load(h.settings.path) }
	h.prefs.load = func() (modelserver.Prefs, error) {
		prefs, err := modelserver.LoadPrefs(options.Paths)
		if err != nil {
			return prefs, fault.Errorf("cannot read the aliases and the default model: %w", err).Fix("correct the file, or run `%s`", remedy.MoveAside(h.prefs.path))
		}
		return prefs, nil
	}
	h.life, h.endLife = context.WithCancelCause(context.Background())
	return h
}

// Open counts the requests that wait or are being answered. It never waits.
func (h *Handler) Open() int { return h.requests.Open() }

// Drain refuses new requests.
func (h *Handler) Drain() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.draining = true
}

// TurnAway ends the requests that are still waiting. Answers in progress go on.
func (h *Handler) TurnAway(cause error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for x := range h.exchanges {
		x.endWait(cause)
	}
}

// Close ends every request with an error, and waits until they have ended. In between it calls
// disconnect, which is to cut off the callers that have stalled.
func (h *Handler) Close(disconnect func()) {
	h.Drain()
	h.TurnAway(fault.Stopping())
	h.endLife(fault.Stopping())
	disconnect()
	h.requests.Wait()
	h.listings.Wait()
	h.servers.transport.CloseIdleConnections()
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	target := targetOf(r)
	if err := h.serve(w, r, target); err != nil {
		target.dialect.writeError(w, err)
	}
}

func (h *Handler) serve(w http.ResponseWriter, r *http.Request, target target) error {
	if err := h.checkHost(r); err != nil {
		return err
	}
	if answered, err := h.checkOrigin(w, r); answered || err != nil {
		return err
	}
	if target.path == healthPath && r.Method == http.MethodGet && !beyondLoopback(r) {
		writeHealth(w)
		return nil
	}
	key, err := h.authenticate(r)
	if err == nil {
		err = target.check(w, r, key)
	}
	switch {
	case err != nil:
		return err
	case target.path == healthPath:
		writeHealth(w)
		return nil
	case target.scope() == client.ScopeMetrics:
		h.options.Metrics.ServeHTTP(w, r)
		return nil
	}
	priority, err := priorityOf(r, key)
	if err != nil {
		return err
	}
	x := &exchange{handler: h, request: r, target: target, claim: claim{key.Name, priority}, caller: newCaller(w, target.dialect), noInterrupt: key.NoInterrupt}
	if err := h.begin(x); err != nil {
		return err
	}
	defer h.end(x)
	if _, err := h.authenticate(r); err != nil { // a revocation just before begin would have missed it
		return err
	}
	x.serve()
	return nil
}

// writeHealth speaks for the port, which is ready while it answers: a stopped server starts when it is needed.
func writeHealth(w http.ResponseWriter) {
	newCaller(w, openAI).sendWhole([]byte(`{"status":"ok"}`))
}

func (h *Handler) counterOf(x *exchange) *inflight.Counter {
	if x.target.purpose == listing {
		return &h.listings
	}
	return &h.requests
}

func (h *Handler) begin(x *exchange) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.draining {
		return fault.Stopping()
	}
	if h.claims[x.claim] >= maxOpen {
		return fault.New(http.StatusTooManyRequests, "the queue is full: the key %s has %d %s requests open", x.claim.key, maxOpen, x.claim.priority).
			Fix("send more when some have been answered").Retry(5 * time.Second)
	}
	x.waiting, x.endWait = context.WithCancelCause(x.request.Context())
	x.life, x.endLife = context.WithCancelCause(h.life)
	x.progress.id, x.progress.began, x.progress.ended = inflight.NewID(), time.Now(), make(chan struct{})
	h.exchanges[x] = struct{}{}
	h.claims[x.claim]++
	h.counterOf(x).Begin()
	return nil
}

func (h *Handler) end(x *exchange) {
	if x.answered && x.target.purpose >= inference && x.life.Err() == nil {
		h.usage.add(x.claim.key, plainName(x.model), x.meter.read())
	}
	x.endWait(nil)
	x.endLife(nil)
	h.mu.Lock()
	delete(h.exchanges, x)
	h.claims[x.claim]--
	if h.claims[x.claim] == 0 {
		delete(h.claims, x.claim)
	}
	h.mu.Unlock()
	h.counterOf(x).End()
	close(x.progress.ended)
}
