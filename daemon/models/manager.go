// Package models owns every operation on a model: commands, setup, the dashboard and the gateway all come here.
//
//	server.go    the main server, which has the models whose names have no prefix: waking it, and what it last listed
//	servers.go   the added servers  remote.go         one of them: its queue, its key and whether it is up
//	resolve.go   what a name means, and making that model usable
//	allowance.go what a caller may spend
//	describe.go  list and show      load.go, kept.go  load, unload and keep
//	pull.go      download           import.go, link.go, remove.go, search.go
//	drives.go    files that come and go    store.go    the folder for new models    gguf.go  what a header says
//	choices.go   aliases, defaults  options.go        context size and flags
//	test.go      try a model        idle.go           unload after an idle time
//	glance.go    for watchers       lists.go          the last list, kept on disk
//	pause.go     a pause, a low battery    machine.go  unload for a pause, or for other programs
//	prompts.go   what the cache is told of loads and unloads
//
// Work that can evict a model takes its turn in the broker, and a lease on Lemonade keeps it from an idle stop
// meanwhile. The broker's goroutine calls survey, and those of WatchIdle and WatchMachine apply the pure rules of *_rules.go.
package models

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"gaiad/broker"
	"gaiad/client"
	"gaiad/daemon/cache"
	"gaiad/internal/events"
	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/modelserver"
	"gaiad/internal/settings"
	"gaiad/internal/watched"
	"gaiad/leases"
	"gaiad/lemonade"
)

const (
	// HostHolder holds the slot for everyone who has the daemon token, and for the daemon itself.
	HostHolder = "host"

	ownName   = "gaiad itself"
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
	Cache *cache.Cache // what the models have read
	Lists *Lists

	current   atomic.Pointer[Server] // as it was last found
	remotes   remotes
	glances   glancer
	surveyor  surveyor // only the broker's goroutine uses it
	prefs     watched.File[Prefs]
	downloads downloads
	kept      keptModels
	deferrals deferrals
	machine   machineWatch
	files     modelFiles
	importing *semaphore.Weighted // one at a time

	savingPrefs, savingOptions sync.Mutex

	idleDeadlines atomic.Pointer[map[string]time.Time] // WatchIdle replaces it at each reading
}

// New returns a manager that keeps no model until Restore is called.
func New(options Options) *Manager {
	m := &Manager{Options: options, Lists: &Lists{Paths: options.Paths}, kept: keptModels{holds: map[string]func(){}}}
	m.prefs.Path, m.prefs.Load = prefsFile.Path(m.Paths), func(string) (Prefs, error) { return LoadPrefs(m.Paths) }
	m.deferrals.preloadDue, m.machine.wake = make(chan struct{}, 1), make(chan struct{}, 1)
	m.remotes.file.Path, m.remotes.file.Load = serversFile.Path(m.Paths), func(string) (serverList, error) { return loadServers(m.Paths) }
	m.glances.list = (&mainLister{paths: m.Paths, lists: m.Lists}).list
	m.importing = semaphore.NewWeighted(1)
	m.Cache = cache.New(cache.Options{Life: m.Life, Paths: m.Paths, Events: m.Events, WhenFree: m.whenFree})
	m.Broker.SurveyWith(m.survey, m.mayBeLoading)
	return m
}

// ownTurn passes a deferral: it frees memory, or serves work that has been let through.
func ownTurn(model string, priority client.Priority) broker.Request {
	return broker.Request{Model: model, Priority: priority, Holder: HostHolder, Name: ownName, Exempt: true}
}

// settingsOrDefaults hides a fault in the settings, which is reported as a problem of its own.
func (m *Manager) settingsOrDefaults() settings.Settings {
	if saved, err := settings.Load(m.Paths.Settings()); err == nil {
		return saved
	}
	return settings.Defaults()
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

// inTurn does work on a model in its turn. The server is looked for again, since the wait may have been long.
func (m *Manager) inTurn(ctx context.Context, request broker.Request, work func(context.Context, modelserver.Endpoint) error) error {
	turn, err := m.Broker.Enter(ctx, request, nil)
	if err != nil {
		return err
	}
	defer turn.Release()
	return m.WithServer(ctx, func(server *Server) error {
		ctx, cancel := m.untilDone()
		defer cancel()
		return work(ctx, server.Endpoint)
	})
}
