// Package leases knows who is using Lemonade, and decides when to unload its models and stop it.
//
// The decisions are those of rules, a state machine that is told the time. One mutex guards it, and is
// never held during I/O. Run's goroutine reads the server and acts; each lease has one for each of its processes.
package leases

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"gaiad/client"
	"gaiad/internal/events"
	"gaiad/internal/fault"
	"gaiad/internal/plain"
	"gaiad/internal/proc"
	"gaiad/internal/secret"
	"gaiad/lemonade"
)

const (
	maxLeases   = 1024
	maxPIDs     = 8
	maxName     = 200
	releaseWait = time.Second // for an unload, which then goes on without the caller
)

// Host is the daemon and its server, as the registry needs them. None of it is called under a lock.
type Host struct {
	Activity       func(context.Context) lemonade.Activity
	Unload         func(ctx context.Context, reason string) ([]string, error)
	StopIf         func(ctx context.Context, reason string, confirm func() bool) (stopped bool, err error)
	IdleTimeout    func() (time.Duration, error) // 0 for never
	Busy           func() bool
	IsAgentProcess func(pid int) bool
}

// process is the part of proc.Process that a lease needs.
type process interface{ Wait(context.Context) error }

// Registry holds the leases. It is safe for concurrent use.
type Registry struct {
	host        Host
	events      *events.Journal
	findProcess func(pid int) (process, error)
	wake        chan struct{}
	watchers    sync.WaitGroup

	mu           sync.Mutex // guards the rest
	rules        *rules
	timeoutError error
	releases     []chan<- outcome // callers who want the outcome of the next look
	closed       bool
	unlogged     []func()
}

// New returns an empty registry. Its rules act only while Run does.
func New(host Host, journal *events.Journal) *Registry {
	return &Registry{
		host: host, events: journal, wake: make(chan struct{}, 1), rules: newRules(time.Now()),
		findProcess: func(pid int) (process, error) { return proc.Find(pid) },
	}
}

// with runs change on the rules, brought up to the present.
func (r *Registry) with(change func(*rules)) {
	r.mu.Lock()
	defer r.unlock()
	for _, l := range r.rules.advance(time.Now()) {
		r.ended(l, "it was not renewed for "+plain.Duration(leaseTTL))
	}
	change(r.rules)
}

// unlock writes to the log only once nobody can be kept waiting by that.
func (r *Registry) unlock() {
	entries := r.unlogged
	r.unlogged = nil
	r.mu.Unlock()
	for _, write := range entries {
		write()
	}
}

func (r *Registry) logLocked(write func(kind, subject, format string, args ...any), kind, subject, format string, args ...any) {
	r.unlogged = append(r.unlogged, func() { write(kind, subject, format, args...) })
}

func (r *Registry) wakeLoop() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// Register adds a lease, or renews the one that has the id. An unknown id is accepted as it is,
// which is how a lease outlives a restart of the daemon.
func (r *Registry) Register(request client.Registration) (reply client.Registered, err error) {
	renew := func(state *rules) {
		if l := state.find(request.ClientID); l != nil {
			shift(&l.renewed, state.now.Sub(l.renewed))
			reply = client.Registered{ClientID: l.ClientID, Clients: state.counted()}
		}
	}
	r.with(renew)
	if reply.ClientID != "" {
		return reply, nil
	}
	l, processes, err := r.admit(request)
	if err != nil {
		return reply, err
	}
	r.with(func(state *rules) {
		renew(state)
		switch {
		case reply.ClientID != "":
			return // a duplicate of this request came first
		case r.closed:
			err = fault.Stopping()
		case len(state.leases) >= maxLeases:
			err = fault.New(http.StatusTooManyRequests, "gaiad already holds its limit of %d client leases", maxLeases).
				Fix("close some of the programs that `gaiad lemonade status` names").Retry(slowPollEvery)
		default:
			l.renewed = state.now
			state.add(l)
			r.watch(l, processes)
			r.logLocked(r.events.Info, "client.joined", l.Name, "%s (%s, pid %d) is using Lemonade", l.Name, l.Kind, l.PIDs[0])
			reply = client.Registered{ClientID: l.ClientID, Clients: state.counted(), Added: true}
		}
	})
	return reply, err
}

func (r *Registry) admit(request client.Registration) (*lease, map[int]process, error) {
	if request.Kind != client.KindApp && request.Kind != client.KindCLI {
		return nil, nil, fault.New(http.StatusBadRequest, `kind must be "app" or "cli", found %q`, plain.Cut(request.Kind, maxName))
	}
	if len(request.PIDs) == 0 || len(request.PIDs) > maxPIDs {
		return nil, nil, fault.New(http.StatusUnprocessableEntity, "pids must list from 1 to %d processes", maxPIDs)
	}
	processes := map[int]process{}
	for _, pid := range request.PIDs {
		found, err := r.findProcess(pid)
		if errors.Is(err, proc.ErrGone) {
			return nil, nil, fault.New(http.StatusBadRequest, "process %d is not running", pid).Fix("send the pids of live processes")
		}
		if err == nil { // one that we may not watch can still lapse
			processes[pid] = found
		}
	}
	return &lease{Registrant: client.Registrant{
		ClientID: cmp.Or(request.ClientID, newID()), Kind: request.Kind, PIDs: request.PIDs,
		Name:  cmp.Or(plain.Cut(request.Name, maxName), request.Kind),
		Agent: !slices.ContainsFunc(request.PIDs, func(pid int) bool { return !r.host.IsAgentProcess(pid) }),
	}}, processes, nil
}

func newID() string { return secret.Random(12) }

// watch ends the lease as soon as any of its processes does.
func (r *Registry) watch(l *lease, processes map[int]process) {
	ctx, cancel := context.WithCancel(context.Background())
	l.unwatch = cancel
	for _, p := range processes {
		r.watchers.Go(func() {
			if p.Wait(ctx) != nil {
				return
			}
			r.with(func(state *rules) {
				if state.remove(l) {
					r.ended(l, "its process ended")
				}
			})
		})
	}
}

func (r *Registry) ended(l *lease, why string) {
	l.unwatch()
	r.logLocked(r.events.Info, "client.left", l.Name, "%s (%s, pid %d) no longer holds Lemonade: %s", l.Name, l.Kind, l.PIDs[0], why)
	r.wakeLoop()
}

// Release ends a lease. If that lets the models go, it waits a moment to say whether they did.
func (r *Registry) Release(ctx context.Context, id string) (reply client.Deregistered, err error) {
	var looked chan outcome
	r.with(func(state *rules) {
		l := state.find(id)
		if l == nil || l.renewed.IsZero() {
			// GAIA's TUI reads a bare "Not Found" as a daemon that lacks the route.
			err = fault.New(http.StatusNotFound, "no client has this lease: it was released, it lapsed, or an earlier daemon gave it out")
			return
		}
		state.remove(l)
		r.ended(l, "it released its lease")
		reply.Clients = state.counted()
		if reply.Clients == 0 && state.unloadDue() && !l.Agent {
			looked = make(chan outcome, 1)
			r.releases = append(r.releases, looked)
		}
	})
	if looked == nil {
		return reply, err
	}
	select {
	case result := <-looked:
		reply.Unloaded = result.unloaded
		if result.err != nil {
			reply.UnloadError = result.err.Error()
		}
	case <-time.After(releaseWait):
	case <-ctx.Done():
	}
	return reply, nil
}

// Hold keeps the server and its models for work of the daemon's own, as a command's lease would.
// It does not start the server.
func (r *Registry) Hold(name string) (release func()) { return r.hold(name, false) }

// HoldServer is Hold for the server alone. The unload after the last app still happens.
func (r *Registry) HoldServer(name string) (release func()) { return r.hold(name, true) }

func (r *Registry) hold(name string, serverOnly bool) (release func()) {
	l := &lease{
		serverOnly: serverOnly, Registrant: client.Registrant{ClientID: newID(), Kind: client.KindCLI, Name: name, PIDs: []int{os.Getpid()}},
	}
	r.with(func(state *rules) { state.add(l) })
	return func() {
		r.with(func(state *rules) {
			if state.remove(l) && state.unloadDue() {
				r.wakeLoop()
			}
		})
	}
}

// Needed restarts the wait for idleness: someone has asked for the server, and is about to use it.
func (r *Registry) Needed() {
	r.with(func(state *rules) {
		state.neededAt = state.now
		if !state.reading.Running {
			r.wakeLoop()
		}
	})
}

// IdleAgain is to be called when Host.Busy turns false. It does not block.
func (r *Registry) IdleAgain() {
	r.with(func(state *rules) {
		state.emptySince, state.busy = state.now, false
		if state.unloadDue() {
			r.wakeLoop()
		}
	})
}

// Count is the number of leases that count, holds included.
func (r *Registry) Count() (count int) {
	r.with(func(state *rules) { count = state.counted() })
	return count
}
