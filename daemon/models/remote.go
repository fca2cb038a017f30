package models

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"gaiad/broker"
	"gaiad/client"
	"gaiad/client/problem"
	"gaiad/internal/clock"
	"gaiad/internal/fault"
	"gaiad/internal/keyring"
	"gaiad/internal/modelserver"
	"gaiad/internal/plain"
	"gaiad/internal/remedy"
	"gaiad/lemonade"
)

const (
	// connectLimit allows for one lost packet, which is sent again after a second.
	connectLimit = 1300 * time.Millisecond
	// listingWait is the most by which a slow or dead server delays a listing, or a request that has another to go to.
	listingWait = 200 * time.Millisecond
	// reachMemory is how long one connection speaks for the server, so that many requests share it.
	reachMemory = 250 * time.Millisecond
	// lostAfter is how long an answer waits for a link that has been cut.
	lostAfter = 8 * time.Second
)

// Remote is an added server. It is safe for concurrent use.
type Remote struct {
	addedServer
	// Broker is its own queue. It is nil for a server that schedules its requests itself.
	Broker *broker.Broker

	manager *Manager
	glances glancer
	own     atomic.Bool               // its address is on this user's network
	placed  atomic.Pointer[time.Time] // when that was looked up

	reaching singleflight.Group
	reached  atomic.Pointer[reach]

	mu  sync.Mutex // has callers share one reading of the key
	key string
}

// reach is the outcome of the last connection.
type reach struct {
	at  time.Time
	err error
}

func (m *Manager) newRemote(server addedServer) *Remote {
	r := &Remote{addedServer: server, manager: m}
	r.glances.list = r.list
	remembered, _ := m.Lists.Recall(server.listName())
	_ = json.Unmarshal(remembered, &r.glances.last.Models) // without it, the first listing may lack them
	if server.Parallel > 0 || server.Kind == client.ServerLemonade || server.Kind == client.ServerLlamaCpp {
		r.Broker = broker.New(m.Events, func() {})
		r.Broker.SurveyWith(r.surveyor(), func(context.Context, broker.Survey) bool { return true })
	}
	return r
}

func (s addedServer) listName() string { return "servers/" + s.Name }

// surveyor counts only seats. The context is the server's own business: one that is too full says so, and the answer then waits.
func (r *Remote) surveyor() func(context.Context) broker.Survey {
	var s surveyor
	return func(ctx context.Context) broker.Survey {
		ctx, cancel := context.WithTimeout(ctx, surveyLimit)
		defer cancel()
		server, err := r.Server(ctx)
		if err != nil {
			return broker.Survey{}
		}
		if s.server == nil || s.server.Endpoint != server.Endpoint {
			s = surveyor{server: server}
		}
		survey, _ := s.survey(ctx, broker.Unlimited)
		limit := func(model *broker.Loaded) { model.Seats, model.Context = cmp.Or(r.Parallel, model.Seats), 0 }
		for i := range survey.Loaded {
			limit(&survey.Loaded[i])
		}
		if survey.Whole != nil {
			limit(survey.Whole)
		}
		return survey
	}
}

// Server gives the address and the key, which is read once, as the credential store is slow and may ask its user.
func (r *Remote) Server(ctx context.Context) (*Server, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.KeyStored && r.key == "" {
		key, err := keyring.For(r.manager.Paths).Get(ctx, r.keyName())
		if err != nil {
			return nil, fault.New(http.StatusServiceUnavailable, "cannot read the key of %s for %s: %w", r.Name, r.BaseURL, err).
				Fix("unlock the credential store, or %s", r.addAgain())
		}
		r.key = key
	}
	server := &Server{Name: r.Name, Endpoint: modelserver.Endpoint{BaseURL: r.BaseURL, Key: r.key, External: true}}
	if strings.HasPrefix(r.BaseURL, "https:") && r.Kind == client.ServerOther {
		server.Via = modelserver.Persistent()
	}
	return server, nil
}

func (s addedServer) addAgain() string {
	return fmt.Sprintf("run `gaiad servers rm %s` and add it again", s.Name)
}

// place finds which network the server is on. Under local_ai_only, one beyond this user's is not even called.
func (r *Remote) place(ctx context.Context) error {
	if placed := r.placed.Load(); placed == nil || time.Since(*placed) > relistAfter {
		own, err := modelserver.Endpoint{BaseURL: r.BaseURL}.OnOwnNetwork(ctx)
		if err != nil {
			return r.explain(err)
		}
		r.own.Store(own)
		r.placed.Store(new(time.Now()))
	}
	return r.checkPolicy()
}

func (r *Remote) connect() error {
	ctx, cancel := context.WithTimeout(r.manager.Life, connectLimit)
	defer cancel()
	err := r.place(ctx)
	if err == nil {
		err = r.explain(modelserver.Endpoint{BaseURL: r.BaseURL}.Connect(ctx))
	}
	if before := r.reached.Swap(&reach{time.Now(), err}); before != nil && (before.err == nil) != (err == nil) {
		r.noteChange(err)
	}
	return err
}

func (r *Remote) noteChange(err error) {
	if err != nil {
		r.manager.Events.Warn("server.down", r.Name, "%v", err)
	} else {
		r.manager.Events.Info("server.up", r.Name, "the server %s is up again", r.Name)
	}
}

// Reach reports whether the server can be reached now. For a hurried caller, one that was down has only a moment to show otherwise.
func (r *Remote) Reach(ctx context.Context, hurried bool) error {
	last := r.reached.Load()
	if last != nil && time.Since(last.at) < reachMemory {
		return last.err
	}
	var impatient <-chan time.Time
	if hurried && last != nil && last.err != nil {
		impatient = time.After(listingWait)
	}
	select {
	case result := <-r.reaching.DoChan("", func() (any, error) { return nil, r.connect() }):
		return result.Err
	case <-impatient:
		return last.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Watch calls giveUp if the link is cut while a request waits, until stop is called. It does so at once while hurried is true.
// silence is the time since the request last heard from the server.
func (r *Remote) Watch(hurried func() bool, silence func() time.Duration, giveUp func(error)) (stop func()) {
	ctx, cancel := context.WithCancel(r.manager.Life)
	pause := func() time.Duration {
		if hurried() {
			return reachMemory
		}
		return lostAfter / 4
	}
	timer := time.AfterFunc(pause(), func() {
		for seen := time.Now(); ctx.Err() == nil; _ = clock.Sleep(ctx, pause()) {
			var err error
			if silence() >= pause() {
				err = r.Reach(ctx, false)
			}
			if err == nil && hurried() && silence() >= lostAfter {
				err = r.checkFrozen(ctx)
			}
			if !errors.Is(err, modelserver.ErrUnreachable) {
				seen = time.Now()
			} else if hurried() || time.Since(seen) >= lostAfter {
				giveUp(err)
			}
		}
	})
	return func() {
		timer.Stop()
		cancel()
	}
}

// checkFrozen finds a server that has stopped, and whose system still takes connections for it. Any reply will do.
func (r *Remote) checkFrozen(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, lostAfter)
	defer cancel()
	_ = modelserver.Endpoint{BaseURL: r.BaseURL}.Call(limited, http.MethodHead, "", nil, nil)
	if errors.Is(limited.Err(), context.DeadlineExceeded) {
		return r.explain(fmt.Errorf("%w at %s: it has stopped responding", modelserver.ErrUnreachable, r.BaseURL))
	}
	return nil
}

// OnThisMachine reports whether the server's work takes this machine's power.
func (r *Remote) OnThisMachine() bool { return onThisMachine(r.BaseURL) }

// Charges reports whether the server may be a service that is paid by the token.
func (r *Remote) Charges() bool { return !r.own.Load() }

func (r *Remote) checkPolicy() error {
	if r.own.Load() {
		return nil
	}
	if err := lemonade.AllowCloud(r.manager.Paths); err != nil {
		return fault.New(http.StatusForbidden, "the server %s is beyond this network, and %w", r.Name, err)
	}
	return nil
}

func (r *Remote) checkAllowed(wanted Wanted, model modelserver.Model) error {
	if err := r.checkPolicy(); err != nil {
		return err
	}
	if leave := wanted.Allowed.Servers; !r.own.Load() && !slices.Contains(leave, r.Name) && !slices.Contains(leave, "*") {
		return fault.New(http.StatusForbidden, "the server %s is beyond this network, and the key %s may not use it", r.Name, wanted.For).
			Fix("gaiad's owner can allow it with `gaiad openai key allow %s %s`", wanted.For, r.Name)
	}
	return r.manager.checkAllowed(wanted, model, r.glances.latest().Models)
}

// prepare returns a model under the server's own spelling. Left to itself, a Lemonade would download one that it does not list.
func (r *Remote) prepare(ctx context.Context, name string, wanted Wanted) (modelserver.Model, error) {
	var err error
	if wanted.Hurried {
		err = r.Reach(ctx, true)
	} else {
		err = r.place(ctx)
	}
	if err != nil {
		return modelserver.Model{}, err
	}
	model, found, err := r.find(ctx, r.glances.latest().Models, name)
	if err != nil {
		return model, err
	}
	if !found && r.Kind != client.ServerOther { // a service may take names that it does not list
		return model, r.errUnknown(name)
	}
	model.ID = cmp.Or(model.ID, name)
	return model, r.checkAllowed(wanted, model)
}

// find asks the server only for a name that an earlier list lacks.
func (r *Remote) find(ctx context.Context, earlier []modelserver.Model, name string) (model modelserver.Model, found bool, err error) {
	if model, found := modelserver.Find(earlier, name); found {
		return model, true, nil
	}
	seen := r.glance(ctx, time.Second, longWait)
	model, found = modelserver.Find(seen.Models, name)
	return model, found, r.explain(seen.Err)
}

func (r *Remote) errUnknown(name string) error {
	return fault.New(http.StatusNotFound, "the server %s has no model %q", r.Name, plain.Cut(name, 200)).Fix("see `gaiad models list`")
}

// explain words a failure to reach the server or to list its models. It passes nil, and one that has been worded already.
func (r *Remote) explain(err error) error {
	switch {
	case modelserver.RefusesKey(err):
		return fault.New(http.StatusBadGateway, "the server %s wants a key, or another one", r.Name).Fix("%s", r.addAgain())
	case err == nil, fault.StatusOr(err, 0) != 0:
		return err
	case errors.Is(err, modelserver.ErrUnreachable):
		return fault.New(http.StatusBadGateway, "the server %s is down: %w", r.Name, err).Fix("%s", remedy.ForAddedServer)
	}
	return fault.New(http.StatusBadGateway, "the server %s does not work: %w", r.Name, err).Fix("mend it, or %s", r.addAgain())
}

func (r *Remote) glance(ctx context.Context, maxAge, wait time.Duration) Glance {
	return r.glances.glance(ctx, r.glances.latest, maxAge, wait)
}

func (r *Remote) list(ctx context.Context, last Glance) Glance {
	next := Glance{Models: last.Models}
	var server *Server
	next.Err = r.Reach(ctx, false)
	if next.Err == nil {
		server, next.Err = r.Server(ctx)
	}
	if next.Err != nil {
		return next
	}
	ctx, cancel := context.WithTimeout(ctx, glanceLimit)
	defer cancel()
	models, err := server.Models(ctx)
	if err == nil {
		next.Models = append([]modelserver.Model{}, models...)
		encoded, _ := json.Marshal(models) // they have just been decoded
		r.manager.Lists.Remember(r.listName(), encoded)
	}
	next.Busy = errors.Is(err, context.DeadlineExceeded)
	if !next.Busy {
		next.Err = err
	}
	return next
}

func (r *Remote) status(seen Glance) client.Server {
	status := client.Server{
		Name: r.Name, URL: r.BaseURL, Kind: r.Kind, State: seen.State(), Models: len(seen.Models), OwnNetwork: r.own.Load(),
	}
	if r.Broker != nil {
		status.Waiting = len(r.Broker.Queue().Waiting)
	}
	if seen.Err != nil {
		status.Problem = new(problem.From("server", r.Name, r.explain(seen.Err)))
	}
	return status
}

// qualified is a model as this gaiad's callers know it. What runs it is its own server's business.
func (r *Remote) qualified(model modelserver.Model) modelserver.Model {
	return modelserver.Model{
		ID: r.Name + "/" + model.ID, Owner: r.Name, Labels: model.Labels, Size: model.Size,
		LemonadeContext: model.Context(0), MaxContext: model.MaxContext,
	}
}

// describe is Show for one of the server's models. It goes by the last list if the server is down.
func (r *Remote) describe(ctx context.Context, name string, prefs Prefs) (client.ModelDetails, error) {
	model, found, err := r.find(ctx, r.glance(ctx, relistAfter, listingWait).Models, name)
	if !found || err != nil {
		return client.ModelDetails{}, cmp.Or(err, r.errUnknown(name))
	}
	return describeRemote(r.qualified(model), prefs), nil
}

func describeRemote(model modelserver.Model, prefs Prefs) client.ModelDetails {
	return client.ModelDetails{
		Model: client.Model{
			ID: model.ID, Labels: append([]string{}, model.Labels...), SizeBytes: model.Bytes(), Downloaded: true,
			Server: model.Owner, Aliases: prefs.AliasesOf(model.ID),
		},
		ContextSize: model.Context(0), MaxContextSize: model.MaxContext, External: true,
	}
}
