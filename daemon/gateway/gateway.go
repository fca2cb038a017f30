// Package gateway is the one way to the model, for every request that passes through gaiad.
//
// A listener only turns a credential into a Caller:
//
//	port.go     apps with a key        agents.go     agents, and previews of engineering mode
//	lasting.go  GAIA's programs        inprocess.go  the daemon's own work, such as schedules
//	ollama_port.go  this user's apps, where they look for Ollama
//
// Each then calls Serve, and exchange.go takes the request through its steps:
//
//	upload.go  read it             translate.go  make it a chat request (package dialect)
//	model.go   resolve its model   count.go      size it
//	turn.go    wait its turn       send.go       send it
//	seat.go    between those two, have the cache find it a seat
//	follow.go  read the answer token by token, and write it in the caller's dialect
//	pass.go    or pass on, as it is, an answer that is no text or that needs nothing from gaiad
package gateway

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"gaiad/broker"
	"gaiad/client"
	"gaiad/daemon/cache"
	"gaiad/daemon/models"
	"gaiad/internal/events"
	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/inflight"
	"gaiad/internal/modelid"
	"gaiad/internal/modelserver"
)

// maxOpen bounds the requests of one caller at one priority, so that a flood shuts nobody else out.
const maxOpen = 512

// Caller is who a request is from, and what it is allowed.
type Caller struct {
	Holder   string // of the slot
	Name     string // as people see it
	Key      string // its name, for a caller on the port
	Run      string // under which `gaiad runs` lists the request; empty if it is a step of a run that the relay lists
	Priority client.Priority
	Fallback models.Fallback
	Allowed  client.Allowance

	// Owner is whose prompts these are, if not those of Run or else of Holder. Nothing that a model has read passes between two.
	Owner  string
	Saving cache.Saving

	NoInterrupt bool
	MaxHold     time.Duration // 0 for AnswerLimit

	// patient says that nobody reads the answer before it is whole, so that it can be interrupted at any point.
	patient bool
	// Watches says that the caller is told in its stream what it waits for.
	Watches bool
	// Native says that the caller takes gaiad for Lemonade. It may use Lemonade's other routes, gets
	// Lemonade's errors as they are, and needs no turn while it holds a lease of its own.
	Native bool
	// TakesForOllama says that the caller is on Ollama's port, where it may pull models.
	TakesForOllama bool

	// Ended, if set, is told how each chat and load went, before the caller is. isStep is false for what may be side work.
	Ended func(isStep bool, failure error)
}

// Options are the parts that a Gateway works with.
type Options struct {
	Paths  home.Paths
	Events *events.Journal
	Models *models.Manager
	Broker *broker.Broker
	// OnIdle is called when the last request ends, and told whether any since its last call was for the main server. It must not block.
	OnIdle func(usedMain bool)
}

// Gateway is safe for concurrent use.
type Gateway struct {
	Options
	requests   inflight.Counter
	listings   inflight.Counter // which are no use of the server, and so keep nothing awake
	elsewhere  atomic.Int64     // the open requests that are with an added server
	usedMain   atomic.Bool
	sizes      byPrompt[int]    // in tokens, so that of the next turn only what is new is counted
	lastModels byPrompt[string] // of the conversations with an alias of several
	usage      usage
	unloading  sync.Map // the models whose unload is queued

	life    context.Context // bounds the calls to the model server
	endLife context.CancelCauseFunc

	mu        sync.Mutex // guards the rest
	exchanges map[*exchange]struct{}
	open      map[standing]int
	draining  bool
}

// standing is what maxOpen is counted by.
type standing struct {
	holder   string
	priority client.Priority
}

// New returns a gateway. It reads nothing until it is used.
func New(options Options) *Gateway {
	g := &Gateway{
		Options:   options,
		listings:  inflight.Counter{OnIdle: func() {}},
		exchanges: map[*exchange]struct{}{}, open: map[standing]int{},
	}
	g.requests.OnIdle = func() { options.OnIdle(g.usedMain.Swap(false)) }
	g.life, g.endLife = context.WithCancelCause(context.Background())
	return g
}

// Busy reports whether a request is open, other than one that a pause or a low battery defers. It never waits.
func (g *Gateway) Busy() bool { return g.requests.Open() > g.Broker.DeferredTurns() }

// UsesMain is Busy for the main server alone.
func (g *Gateway) UsesMain() bool {
	return g.requests.Open() > g.Broker.DeferredTurns()+int(g.elsewhere.Load())
}

// Drain refuses new runs, for a restart. The steps of those that have begun still pass.
func (g *Gateway) Drain() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.draining = true
}

// Close ends every request with an error, and waits until they have ended.
func (g *Gateway) Close() {
	g.endLife(fault.Stopping())
	g.abort(fault.Stopping(), func(*exchange) bool { return true })
	g.requests.Wait()
	g.listings.Wait()
}

// Serve answers a request of a caller that its listener has admitted.
func (g *Gateway) Serve(w http.ResponseWriter, r *http.Request, caller Caller) {
	g.serveIf(w, r, caller, func() error { return nil })
}

// serveIf asks admitted once abort can find the request, so that no revocation falls between the two.
func (g *Gateway) serveIf(w http.ResponseWriter, r *http.Request, caller Caller, admitted func() error) {
	target := targetOf(r, caller)
	x := &exchange{gateway: g, request: r, target: target, caller: caller, broker: g.Broker, reply: newReply(w, target.wire)}
	x.reply.verbatim = caller.Native
	err := cmp.Or(target.check(w, r), checkLoop(r))
	if err == nil {
		x.caller.Priority, err = priorityOf(r, caller.Priority)
	}
	if err == nil {
		err = g.begin(x)
	}
	if err != nil {
		x.reply.fail(err)
		return
	}
	defer g.end(x)
	if err := admitted(); err != nil {
		x.reply.fail(err)
		return
	}
	x.serve()
}

// priorityOf lets a request lower its caller's priority, and never raise it.
func priorityOf(r *http.Request, highest client.Priority) (client.Priority, error) {
	switch client.Priority(strings.ToLower(r.Header.Get(client.PriorityHeader))) {
	case "", client.Interactive:
		return highest, nil
	case client.Background:
		return client.Background, nil
	}
	return "", fault.New(http.StatusBadRequest, `%s must be "interactive" or "background"`, client.PriorityHeader)
}

func (g *Gateway) counterOf(x *exchange) *inflight.Counter {
	if x.target.purpose == listing {
		return &g.listings
	}
	return &g.requests
}

func (g *Gateway) begin(x *exchange) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	who := standing{x.caller.Holder, x.caller.Priority}
	if g.life.Err() != nil || (g.draining && x.caller.Run != "" && !g.Broker.HasLease(x.caller.Holder)) {
		return fault.Stopping()
	}
	if g.open[who] >= maxOpen {
		return fault.New(http.StatusTooManyRequests, "the queue is full: %s has %d %s requests open", x.caller.Name, maxOpen, who.priority).
			Fix("send more when some have been answered").Retry(5 * time.Second)
	}
	x.waiting, x.endWait = context.WithCancelCause(x.request.Context())
	x.life, x.endLife = context.WithCancelCause(g.life)
	x.progress.id, x.progress.began, x.progress.ended = inflight.NewID(), time.Now(), make(chan struct{})
	g.exchanges[x] = struct{}{}
	g.open[who]++
	g.counterOf(x).Begin()
	return nil
}

func (g *Gateway) end(x *exchange) {
	if x.answered && x.target.purpose >= inference && x.life.Err() == nil && x.caller.Key != "" {
		g.usage.add(x.caller.Key, modelid.Bare(x.modelName()), x.meter.read())
	}
	if x.remote == nil && x.target.purpose != listing {
		g.usedMain.Store(true)
	}
	x.moveTo(nil)
	x.endWait(nil)
	x.endLife(nil)
	g.mu.Lock()
	delete(g.exchanges, x)
	who := standing{x.caller.Holder, x.caller.Priority}
	g.open[who]--
	if g.open[who] == 0 {
		delete(g.open, who)
	}
	g.mu.Unlock()
	g.counterOf(x).End()
	close(x.progress.ended)
}

// checkLoop refuses a request that this daemon has sent itself, by way of any others.
func checkLoop(r *http.Request) error {
	if strings.Contains(strings.Join(r.Header["Via"], ","), modelserver.Identity) {
		return fault.New(http.StatusLoopDetected, "the request has come back to the gaiad that sent it").
			Fix("remove the server or the alias that leads back, with `gaiad servers rm` or `gaiad models alias --rm`")
	}
	return nil
}
