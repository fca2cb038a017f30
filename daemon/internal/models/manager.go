// Package models is the daemon's one way to the model server: it wakes the server, lists, loads,
// keeps and unloads models, and runs work with a ready one.
//
// The kept models and the downloads each have a lock of their own. Loads and unloads take their turn in the
// broker, and a lease on Lemonade keeps it from an idle stop meanwhile. The broker's goroutine calls survey,
// and WatchIdle's applies the pure rules of idle_rules.go.
package models

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"gaiad/broker"
	"gaiad/client"
	"gaiad/internal/events"
	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/modelserver"
	"gaiad/internal/slot"
	"gaiad/leases"
	"gaiad/lemonade"
)

const (
	// HostHolder holds the slot for everyone who has the daemon token, and for the daemon itself.
	HostHolder = "host"

	ownName   = "gaiad models"
	callLimit = 15 * time.Minute // Lemonade gives a load ten
)

// Options are the parts that a Manager works with.
type Options struct {
	Life     context.Context // ends when the daemon begins to stop
	Paths    home.Paths
	Events   *events.Journal
	Lemonade *lemonade.Server
	Leases   *leases.Registry
	Broker   *broker.Broker
}

// Manager is safe for concurrent use.
type Manager struct {
	Options
	downloads downloads
	kept      keptModels
	woken     atomic.Pointer[modelserver.Endpoint] // the server as it was last found
	surveyor  modelserver.Surveyor                 // only the broker's goroutine uses it

	idleDeadlines atomic.Pointer[map[string]time.Time] // WatchIdle replaces it at each reading
}

// New returns a manager that keeps no model until Restore is called.
func New(options Options) *Manager {
	m := &Manager{Options: options, kept: keptModels{holds: map[string]func(){}}}
	m.Broker.SurveyWith(m.survey)
	return m
}

// Wake returns the model server in use, and starts it if it is GAIA's own. Every failure is a 503.
func (m *Manager) Wake(ctx context.Context) (modelserver.Endpoint, error) {
	server, err := m.wake(ctx)
	if err == nil {
		m.woken.Store(&server)
	}
	if err != nil && fault.Status(err) != http.StatusServiceUnavailable {
		err = fault.New(http.StatusServiceUnavailable, "%w", err)
	}
	return server, err
}

func (m *Manager) wake(ctx context.Context) (modelserver.Endpoint, error) {
	target, err := modelserver.InUse(ctx, m.Paths)
	if err == nil && !target.External() {
		_, err = m.EnsureOwn(ctx, client.LaunchRequest{}, "a request for a model needs it")
	}
	if err != nil {
		return modelserver.Endpoint{}, err
	}
	return target.Locate(m.Paths)
}

func (m *Manager) usesExternal(ctx context.Context) bool {
	target, _ := modelserver.InUse(ctx, m.Paths)
	return target.External()
}

// ForgetServer is for a change of server, after which the old one may still answer the broker's surveys.
func (m *Manager) ForgetServer() { m.woken.Store(nil) }

// EnsureOwn returns GAIA's own Lemonade once it is healthy, and begins its idle time again.
func (m *Manager) EnsureOwn(ctx context.Context, request client.LaunchRequest, reason string) (client.Lemonade, error) {
	m.Leases.Needed()
	return m.Lemonade.Launch(ctx, request, reason)
}

// Run calls work with a ready model, as modelserver.Runner does. An empty request.Model means the home's chat model.
func (m *Manager) Run(ctx context.Context, request broker.Request, work func(server modelserver.Endpoint, model string) error) error {
	return m.run(ctx, request, func(server modelserver.Endpoint, model string, _ slot.Attempt) error { return work(server, model) })
}

func (m *Manager) run(ctx context.Context, request broker.Request, work func(modelserver.Endpoint, string, slot.Attempt) error) error {
	release := m.Leases.Hold(request.Name)
	defer release()
	var turn slot.Turn
	return modelserver.Runner{
		Paths: m.Paths,
		Wake:  func(ctx context.Context, _ bool) (modelserver.Endpoint, error) { return m.Wake(ctx) },
		Hold: func(ctx context.Context, model string) (func(), error) {
			request.Model = model
			entered, err := m.Broker.Enter(ctx, request, nil)
			if err != nil {
				return nil, err
			}
			turn = entered
			return turn.Release, nil
		},
	}.Run(ctx, request.Model, func(server modelserver.Endpoint, model string) error {
		return turn.Do(ctx, func(attempt slot.Attempt) error { return work(server, model, attempt) })
	})
}

// List describes the downloaded models, or with all every one that the server knows.
func (m *Manager) List(ctx context.Context, all bool) ([]client.Model, error) {
	release := m.Leases.Hold(ownName)
	defer release()
	server, err := m.Wake(ctx)
	if err != nil {
		return nil, err
	}
	known, err := m.describe(ctx, server)
	models := []client.Model{}
	for _, model := range known {
		if all || model.Downloaded {
			models = append(models, model.Model)
		}
	}
	return models, err
}

// Load has a downloaded model loaded, in its turn.
func (m *Manager) Load(ctx context.Context, request client.LoadRequest, priority client.Priority, reason string) (model client.Model, err error) {
	release := m.Leases.Hold(ownName)
	defer release()
	server, err := m.Wake(ctx)
	if err == nil {
		model, err = m.findLoadable(ctx, server, request.Model) // before what may be a long wait
	}
	if err != nil {
		return model, err
	}
	if !model.Loaded || request.ContextSize != 0 { // a turn would interrupt or wait for the model's own users
		err = m.Run(ctx, ownTurn(request.Model, priority), func(server modelserver.Endpoint, _ string) (err error) {
			model, err = m.load(ctx, server, request, reason)
			return err
		})
	}
	if err == nil && request.Keep && !server.External {
		err = m.keep(model.ID)
		model.Kept = err == nil
	}
	return model, err
}

// findLoadable refuses a model that is not downloaded, which Lemonade would fetch while we held the slot.
func (m *Manager) findLoadable(ctx context.Context, server modelserver.Endpoint, name string) (none client.Model, err error) {
	models, err := m.describe(ctx, server)
	model, found := find(models, name)
	switch {
	case err != nil:
		return none, err
	case !found:
		return none, errUnknown(name, models)
	case model.Recipe == "cloud":
		return none, fault.New(http.StatusConflict, "%s runs at a cloud provider, and needs no loading", name)
	case server.External && model.Recipe == "":
		return none, fault.New(http.StatusConflict, "the server at %s is no Lemonade, and loads its models by itself", server.BaseURL)
	case !model.Downloaded:
		return none, errNotDownloaded(name)
	}
	return model.Model, nil
}

// Unload stops keeping a model and frees it, or all if name is empty. It starts no server to do so.
func (m *Manager) Unload(ctx context.Context, name, reason string) (result client.ModelsReleased, err error) {
	result.Released, err = m.stopKeeping(name)
	if err == nil {
		result.Unloaded, err = m.unload(ctx, ownTurn(cmp.Or(name, "every model"), client.Interactive), name, reason)
	}
	return result, err
}

func (m *Manager) unload(ctx context.Context, turn broker.Request, name, reason string) ([]string, error) {
	target, _ := modelserver.InUse(ctx, m.Paths)
	if target.Source == modelserver.SourceSystem {
		return nil, fault.New(http.StatusConflict, "gaiad unloads nothing on the external server at %s", target.BaseURL)
	}
	if target.External() {
		return m.Lemonade.Unload(ctx, reason) // which refuses, and names the setting
	}
	release, err := m.Broker.Hold(ctx, turn, nil)
	if err != nil {
		return nil, err
	}
	defer release()
	ctx, cancel := m.untilDone()
	defer cancel()
	if name == "" {
		return m.Lemonade.Unload(ctx, reason)
	}
	return m.unloadNow(ctx, name, reason)
}

func (m *Manager) unloadNow(ctx context.Context, name, reason string) (unloaded []string, err error) {
	server, stopped := modelserver.Own(m.Paths)
	if stopped == nil {
		err = server.Unload(ctx, name)
	}
	switch {
	case stopped != nil, modelserver.RefusalStatus(err) == http.StatusNotFound:
		return []string{}, nil //nolint:nilerr // it is not loaded
	case err != nil:
		return nil, serverFault("unload "+name, err)
	}
	m.Events.Info("models.unloaded", name, "unloaded %s: %s", name, reason)
	return []string{name}, nil
}

func ownTurn(model string, priority client.Priority) broker.Request {
	return broker.Request{Model: model, Priority: priority, Holder: HostHolder, Name: ownName}
}

// untilDone is for a call that Lemonade would finish even if its caller left, so the slot is kept until it has.
func (m *Manager) untilDone() (context.Context, context.CancelFunc) {
	return context.WithTimeout(m.Life, callLimit)
}

// serverFault keeps the statuses with which the server blames the request.
func serverFault(doing string, err error) error {
	status := modelserver.RefusalStatus(err)
	if !slices.Contains([]int{http.StatusBadRequest, http.StatusNotFound, http.StatusConflict}, status) {
		status = http.StatusBadGateway
	}
	return fault.New(status, "cannot %s: %w", doing, err)
}
