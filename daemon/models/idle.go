package models

import (
	"context"
	"maps"
	"net/http"
	"os"
	"slices"
	"time"

	"gaiad/client"
	"gaiad/internal/clock"
	"gaiad/internal/fault"
	"gaiad/internal/modelid"
	"gaiad/internal/modelserver"
	"gaiad/internal/plain"
	"gaiad/internal/settings"
	"gaiad/lemonade"
)

const (
	idleCheckEvery = 15 * time.Second
	readingLimit   = 5 * time.Second
	retryKeptAfter = 15 * time.Minute
)

// idleWatcher applies the idle rules to GAIA's own Lemonade. It belongs to one goroutine.
type idleWatcher struct {
	*Manager
	rules idleRules
	holds map[string]func() // on the server, for the models that are to outlast its idle timeout
}

// WatchIdle unloads each model after its idle time, and brings back the kept ones, until ctx ends.
func (m *Manager) WatchIdle(ctx context.Context) {
	w := idleWatcher{Manager: m, holds: map[string]func(){}}
	for clock.AwaitTick(ctx, idleCheckEvery) {
		w.check(ctx)
	}
}

// IdleSecondsLeft is the rest of a model's own idle time, as of the last reading, or nil if that is not running.
func (m *Manager) IdleSecondsLeft(model string) *float64 {
	deadlines := m.idleDeadlines.Load()
	if deadlines == nil || m.clientHoldsLease() { // which it may have taken since that reading
		return nil
	}
	deadline, running := (*deadlines)[modelid.Key(model)]
	if !running {
		return nil
	}
	return new(max(time.Until(deadline).Seconds(), 0))
}

// ownHealth reads GAIA's own Lemonade. inUse is false, and no model is listed, if that is stopped or another server is chosen.
func (m *Manager) ownHealth(ctx context.Context) (health modelserver.Health, inUse bool, err error) {
	server, stopped := lemonade.Own(m.Paths)
	if stopped != nil {
		return health, false, nil
	}
	if target, faulty := lemonade.Choose(m.Paths); faulty != nil || target.External() {
		return health, false, nil // a fault is reported as a problem of its own
	}
	ctx, cancel := context.WithTimeout(ctx, readingLimit)
	defer cancel()
	health, err = server.Health(ctx)
	return health, true, err
}

func (w *idleWatcher) check(ctx context.Context) {
	health, inUse, err := w.ownHealth(ctx)
	if len(health.Loaded) > 0 {
		w.LookSoon() // a program may have loaded one behind gaiad's back
	}
	if !inUse || w.clientHoldsLease() {
		w.rules = idleRules{}
		w.idleDeadlines.Store(nil)
		w.holdServerFor(nil)
		return
	}
	prefs, faultyPrefs := w.Prefs()
	config, faultyConfig := settings.LoadConfig(w.Paths.Config)
	if err != nil || faultyPrefs != nil || faultyConfig != nil {
		return
	}
	kept := w.keptKeys()
	w.rules.observe(time.Now(), health.Loaded, kept)
	w.unloadExpired(ctx, kept, prefs, config)
	for _, name := range w.rules.displaced() {
		if w.Deferral() == "" && !slices.Contains(w.awaitingRoom(), name) {
			w.bringBack(ctx, name, kept)
		}
	}
}

// clientHoldsLease reports an app or a command of another process, whose models are its own business.
func (m *Manager) clientHoldsLease() bool {
	return slices.ContainsFunc(m.Leases.List().Clients, func(lease client.Registrant) bool {
		return !lease.Agent && lease.PIDs[0] != os.Getpid()
	})
}

func (w *idleWatcher) unloadExpired(ctx context.Context, kept []string, prefs Prefs, config settings.Config) {
	usual := time.Duration(config.IdleTimeoutMinutes) * time.Minute
	limitOf := func(name string) time.Duration { return prefs.idleLimit(name, config) }
	w.idleDeadlines.Store(new(w.rules.deadlines(limitOf)))
	expired := w.rules.expired(kept, limitOf)
	w.holdServerFor(slices.DeleteFunc(slices.Collect(maps.Keys(w.rules.loaded)), func(name string) bool {
		return usual == 0 || (limitOf(name) != 0 && limitOf(name) <= usual) || slices.Contains(expired, name)
	}))
	if len(expired) == 0 {
		return
	}
	if stopIn := w.Leases.Use().StopInSeconds; stopIn != nil && clock.Duration(*stopIn) < 2*idleCheckEvery {
		return // the stop frees them, and an unload would put it off
	}
	for _, name := range expired {
		w.unloadIfFree(ctx, name, "nothing used it for "+plain.Duration(limitOf(name)))
	}
}

func (w *idleWatcher) holdServerFor(models []string) {
	for name, release := range w.holds {
		if !slices.Contains(models, name) {
			release()
			delete(w.holds, name)
		}
	}
	for _, name := range models {
		if w.holds[name] == nil {
			w.holds[name] = w.Leases.HoldServer("the idle time of " + name)
		}
	}
}

// unloadIfFree gives way to anyone who is using the model's pool, or waits for it.
func (m *Manager) unloadIfFree(ctx context.Context, name, reason string) (unloaded bool) {
	request := ownTurn(name, client.Background)
	request.Wait = new(time.Duration(0))
	_, err := m.unload(ctx, request, name, reason)
	if err != nil && fault.Status(err) != http.StatusGatewayTimeout && ctx.Err() == nil {
		m.Events.Warn("model.failed", name, "%v", err)
	}
	return err == nil
}

func (w *idleWatcher) bringBack(ctx context.Context, name string, kept []string) {
	limited, cancel := context.WithTimeout(ctx, readingLimit)
	defer cancel()
	survey := w.surveyWith(limited, &surveyor{}) // an empty one has no room
	inTheWay, possible := w.rules.roomFor(name, kept, survey)
	if !possible {
		return
	}
	for _, other := range inTheWay {
		if !w.unloadIfFree(ctx, other, "it took the place of the kept model "+name) {
			return
		}
	}
	w.preload(ctx, name, "it is kept")
	w.rules.postpone(name, retryKeptAfter) // which is forgotten once it shows as loaded
}

// UnloadUnkept frees every model but the kept ones. It is for a server that is known to be idle.
func (m *Manager) UnloadUnkept(ctx context.Context, reason string) (unloaded []string, err error) {
	if err := m.saveUnkept(ctx); err != nil {
		return nil, err
	}
	server, stopped := lemonade.Own(m.Paths)
	if stopped != nil || len(m.keptNames()) == 0 {
		return m.Lemonade.Unload(ctx, reason)
	}
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	health, err := server.Health(ctx)
	if err != nil {
		return nil, err
	}
	for _, model := range health.Loaded {
		if m.IsKept(model.Name) {
			continue
		}
		names, err := m.unloadNow(ctx, model.Name, reason)
		if err != nil {
			return unloaded, err
		}
		unloaded = append(unloaded, names...)
	}
	return unloaded, nil
}
