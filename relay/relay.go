// Package relay streams /v1/<agent>/* to the agent's sidecar and back, bytes unchanged.
//
// A request is held, connecting, open or ended. Relay.mu guards the open requests, the holds and the
// metrics, and is never held across I/O.
// On POST /v1/<agent>/query it also ensures that the client gets a terminal event,
// and that the agent hears when the client leaves.
package relay

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"gaiad/client"
	"gaiad/internal/clock"
	"gaiad/internal/envvar"
	"gaiad/internal/events"
	"gaiad/internal/fault"
	"gaiad/internal/inflight"
	"gaiad/sidecars"
)

// Prefix begins every path that the relay serves.
const Prefix = "/v1/"

const maxExchanges = 16384

// Agents is what the relay needs of the supervisor.
type Agents interface {
	// Route returns the agent's sidecar, waiting for one that is starting or being restarted.
	// refusedPort, if not 0, would not take a connection, so its sidecar has probably just died.
	Route(ctx context.Context, agent string, refusedPort int) (sidecars.Sidecar, error)
	// Suspect reports a sidecar that failed a health probe.
	Suspect(agent string)
}

// Options configure a Relay.
type Options struct {
	Agents      Agents
	Events      *events.Journal
	ToolTimeout string // GAIA_AGENT_TOOL_TIMEOUT
	// BeginRun, if set, is told of each query, and returns what is told of its end.
	BeginRun func(agent string, priority client.Priority) (end func(cancelled bool))
	OnIdle   func() // called when the last request ends; it must not block
}

// Relay is an http.Handler. Whoever mounts it checks the caller's credential first.
type Relay struct {
	options   Options
	transport *http.Transport
	idleLimit float64 // seconds
	idleErr   error
	requests  inflight.Counter
	streams   atomic.Int64

	// cancels bounds the calls that cancel runs, so that a frozen sidecar cannot hold up Close.
	cancels     context.Context
	dropCancels context.CancelFunc

	mu             sync.Mutex // guards the rest
	peers          map[string]*peer
	exchanges      map[*exchange]struct{}
	holds          map[string]*hold
	metricsByAgent map[string]*agentMetrics
	draining       bool
	closed         bool
}

// New returns a relay.
func New(options Options) *Relay {
	r := &Relay{
		options: options, transport: newTransport(), requests: inflight.Counter{OnIdle: options.OnIdle},
		peers: map[string]*peer{}, exchanges: map[*exchange]struct{}{}, holds: map[string]*hold{}, metricsByAgent: map[string]*agentMetrics{},
	}
	r.idleLimit, r.idleErr = idleLimit(options.ToolTimeout)
	r.cancels, r.dropCancels = context.WithCancel(context.Background())
	return r
}

// idleLimit gives an agent the time of its slowest tool, and a minute more.
func idleLimit(toolTimeout string) (float64, error) {
	seconds, err := envvar.ParseSeconds("GAIA_AGENT_TOOL_TIMEOUT", toolTimeout, 0)
	if err != nil {
		return 0, err
	}
	return max(300, seconds+60), nil
}

// IdleLimit is how many seconds a sidecar may stay silent in a response. It can be infinite.
func (r *Relay) IdleLimit() (float64, error) { return r.idleLimit, r.idleErr }

// Busy reports whether any request is open. It never waits.
func (r *Relay) Busy() bool { return r.requests.Open() > 0 }

// Answering reports whether a request to an agent is open.
func (r *Relay) Answering(agent string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for x := range r.exchanges {
		if x.agent == agent {
			return true
		}
	}
	return false
}

// Streams counts the event streams that are open. It never waits.
func (r *Relay) Streams() int { return int(r.streams.Load()) }

// Drain refuses new queries. Other requests still pass, as a run in flight may need an answer or a cancel.
func (r *Relay) Drain() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.draining = true
}

// Close ends every open request, each query with an error event, and waits until they have ended.
func (r *Relay) Close() {
	r.mu.Lock()
	r.closed = true
	for x := range r.exchanges {
		x.interrupt(fault.Stopping())
	}
	r.mu.Unlock()
	defer time.AfterFunc(lastWriteLimit, r.dropCancels).Stop()
	r.requests.Wait()
	r.transport.CloseIdleConnections()
}

func (r *Relay) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	x, err := r.begin(w, request)
	if err != nil {
		fault.Write(w, err)
		return
	}
	defer r.end(x)
	defer x.allowLastWrite() // net/http ends the response after we return
	if x.isQuery {
		x.announceStart()
		defer x.announceEnd()
		defer x.beginRun()()
	}
	if err := x.run(); err != nil {
		x.status = fault.Status(err)
		fault.Write(w, err)
	}
}

func (r *Relay) begin(w http.ResponseWriter, request *http.Request) (*exchange, error) {
	agent, rest, err := checkRequest(request)
	if err != nil {
		return nil, err
	}
	x := &exchange{
		relay: r, writer: w, client: http.NewResponseController(w), request: request, agent: agent,
		isQuery: request.Method == http.MethodPost && rest == "query", idleLimit: clock.Duration(r.idleLimit),
	}
	if x.isQuery {
		x.progress = newProgress()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed || (r.draining && x.isQuery) {
		return nil, fault.Stopping()
	}
	if len(r.exchanges) >= maxExchanges {
		return nil, fault.New(http.StatusTooManyRequests, "%d relayed requests are open, which is the limit", maxExchanges).
			Fix("try again when some have ended").Retry(time.Second)
	}
	x.ctx, x.cancel = context.WithCancelCause(request.Context())
	if h := r.holds[agent]; h.stops(x) {
		x.heldBy = h
	}
	r.exchanges[x] = struct{}{}
	r.requests.Begin()
	return x, nil
}

func (r *Relay) end(x *exchange) {
	x.cancel(nil)
	r.mu.Lock()
	delete(r.exchanges, x)
	r.countLocked(x)
	if x.isQuery && x.progress.ended != nil {
		close(x.progress.ended)
	}
	r.mu.Unlock()
	r.requests.End()
}

var relayedMethods = []string{"GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"}

func checkRequest(request *http.Request) (agent, rest string, err error) {
	if !slices.Contains(relayedMethods, request.Method) {
		return "", "", fault.New(http.StatusMethodNotAllowed, "Method Not Allowed")
	}
	// A sidecar that resolved these would serve routes outside its prefix, such as the one that takes tokens.
	for segment := range strings.FieldsFuncSeq(request.URL.Path, func(char rune) bool { return char == '/' || char == '\\' }) {
		if segment == "." || segment == ".." {
			return "", "", fault.New(http.StatusBadRequest, `the path has a "." or ".." segment`).Fix("send the path in full")
		}
	}
	agent, rest, _ = strings.Cut(strings.TrimPrefix(request.URL.EscapedPath(), Prefix), "/")
	return agent, rest, nil
}

// reach finds the agent's sidecar. GAIA's TUI sorts errors by their words, so these keep GAIA's and quote none of Go's.
func (r *Relay) reach(ctx context.Context, agent string, refusedPort int) (*peer, error) {
	target, err := r.options.Agents.Route(ctx, agent, refusedPort)
	if err != nil {
		return nil, err
	}
	p := r.peer(agent, target)
	if err := p.checkHealth(); err != nil && !isGone(err) {
		r.options.Agents.Suspect(agent)
		return nil, fault.New(http.StatusServiceUnavailable, "the sidecar for agent %q is alive but did not answer its health check", agent).
			Fix("try again, or see its logs in %s; gaiad restarts it if it stays silent", target.LogDir)
	}
	return p, r.idleErr
}

func noAnswer(agent string, target sidecars.Sidecar) error {
	return fault.New(http.StatusBadGateway, "the sidecar for agent %q did not answer", agent).Fix("see its logs in %s", target.LogDir)
}

// isGone tells a sidecar that closed or refused the connection from one that is slow or unhealthy.
func isGone(err error) bool {
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return !failure.Timeout() && !errors.Is(err, syscall.EMFILE)
	}
	return errors.Is(err, io.EOF)
}

func (r *Relay) peer(agent string, target sidecars.Sidecar) *peer {
	r.mu.Lock()
	defer r.mu.Unlock()
	if known := r.peers[agent]; known == nil || known.Port != target.Port || known.Token != target.Token {
		r.peers[agent] = newPeer(target)
	}
	return r.peers[agent]
}
