// Package openai is the OpenAI-compatible endpoint: one steady address, with keys of its own, at
// which any app's requests take their turn in the model slot.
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
	options  Options
	keys     keyStore
	origins  origins
	servers  *servers
	requests inflight.Counter
	usage    usage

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
		keys:      keyStore{paths: options.Paths},
		origins:   origins{path: options.Paths.Settings()},
		exchanges: map[*exchange]struct{}{}, claims: map[claim]int{},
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
func (h *Handler) TurnAway(cause error) { h.turnAway(cause, func(*exchange) bool { return true }) }

func (h *Handler) turnAway(cause error, unwanted func(*exchange) bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for x := range h.exchanges {
		if unwanted(x) {
			x.endWait(cause)
		}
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
	h.servers.transport.CloseIdleConnections()
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := h.serve(w, r); err != nil {
		writeError(w, err)
	}
}

func (h *Handler) serve(w http.ResponseWriter, r *http.Request) error {
	if answered, err := h.origins.check(w, r); answered || err != nil {
		return err
	}
	key, err := h.authenticate(r)
	if err != nil {
		return err
	}
	route, err := routeOf(w, r, key)
	if err != nil {
		return err
	}
	if route.scope == client.ScopeMetrics {
		h.options.Metrics.ServeHTTP(w, r) // which is no use of the model server
		return nil
	}
	priority, err := priorityOf(r, key)
	if err != nil {
		return err
	}
	x := &exchange{handler: h, request: r, route: route, claim: claim{key.Name, priority}, caller: newCaller(w), noInterrupt: key.NoInterrupt}
	if err := h.begin(x); err != nil {
		return err
	}
	defer h.end(x)
	x.serve()
	return nil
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
	h.exchanges[x] = struct{}{}
	h.claims[x.claim]++
	h.requests.Begin()
	return nil
}

func (h *Handler) end(x *exchange) {
	x.endWait(nil)
	if x.answered && x.upload.model != "" {
		h.usage.add(x.claim.key, x.upload.model, x.meter.read())
	}
	h.mu.Lock()
	delete(h.exchanges, x)
	if h.claims[x.claim]--; h.claims[x.claim] == 0 {
		delete(h.claims, x.claim)
	}
	h.mu.Unlock()
	h.requests.End()
}
