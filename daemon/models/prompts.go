package models

import (
	"context"
	"net/http"
	"slices"
	"time"

	"gaiad/broker"
	"gaiad/client"
	"gaiad/daemon/cache"
	"gaiad/internal/fault"
	"gaiad/internal/modelid"
	"gaiad/internal/modelserver"
	"gaiad/lemonade"
)

// Attach tells the cache of a model's llama-server, for a caller whose turn it is. With load, it loads a model that is not
// loaded, which the request would have done unseen. A failure is left for the request to meet.
func (m *Manager) Attach(ctx context.Context, server *Server, model string, load bool) {
	if m.Cache.Attached(model) || !onThisMachine(server.BaseURL) {
		return
	}
	if loaded, err := m.attachIfLoaded(ctx, server, model); loaded || err != nil {
		return
	}
	m.MakeWay(ctx, model)
	if load && !server.External && server.Load(ctx, modelserver.LoadRequest{Model: model}) == nil {
		_, _ = m.attachIfLoaded(ctx, server, model)
	}
}

func (m *Manager) attachIfLoaded(ctx context.Context, server *Server, model string) (loaded bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, surveyLimit)
	defer cancel()
	health, err := (&surveyor{server: server}).capacity(ctx)
	found, loaded := modelid.Find(health.Loaded, model, func(r resident) string { return r.Name })
	if loaded && found.Recipe == "llamacpp" && onThisMachine(found.URL) {
		m.Cache.Attach(ctx, model, found.URL, found.PID)
	}
	return loaded, err
}

// MakeWay comes before anything that may load a model. It saves the prompts of the one that Lemonade would evict.
func (m *Manager) MakeWay(ctx context.Context, model string) {
	if m.Cache.Attached(model) {
		return
	}
	if server, err := m.Locate(); err == nil && !server.External {
		lemonade.RepairSeatFolder(m.Paths)
	}
	if pool := m.Broker.Server().Kind(model).Pool; !m.Cache.Unsaved() || (pool != "" && pool != "llm") {
		return
	}
	if evicted, _ := m.evictedBy(ctx, model); evicted != "" {
		m.Cache.Save(ctx, evicted, cache.Hurried)
	}
}

// evictedBy names the model that loading another would evict, if any. known is false if the server has not said.
func (m *Manager) evictedBy(ctx context.Context, model string) (evicted string, known bool) {
	ctx, cancel := context.WithTimeout(ctx, propsLimit)
	defer cancel()
	survey := m.surveyWith(ctx, &surveyor{})
	pool := survey.Kind(model).Pool
	rivals := slices.DeleteFunc(slices.Clone(survey.Loaded), func(other broker.Loaded) bool { return survey.Kind(other.Name).Pool != pool })
	first := slices.IndexFunc(rivals, func(other broker.Loaded) bool { return !other.Pinned })
	if _, loaded := survey.Find(model); loaded || first < 0 || len(rivals) < survey.Places[pool] {
		return "", pool != ""
	}
	return rivals[first].Name, true
}

// saveUnkept is for an idle server, and fails if that is no longer so.
func (m *Manager) saveUnkept(ctx context.Context) error {
	if !m.Cache.Unsaved() {
		return nil
	}
	for _, loaded := range m.Cache.Models() {
		if !m.IsKept(loaded.Model) && (!m.Cache.Save(ctx, loaded.Model, cache.Unhurried) || m.Broker.Busy()) {
			return fault.New(http.StatusConflict, "a request came while the prompts were being saved, so nothing was unloaded")
		}
	}
	return nil
}

// whenFree holds a loaded model for work that goes straight to its server, where Lemonade would not see it.
func (m *Manager) whenFree(ctx context.Context, model string, work func(context.Context)) {
	request := ownTurn(model, client.Background)
	request.Wait = new(time.Duration(0))
	request.Work = &broker.Work{Prompt: cache.ProbeTokens, Unread: cache.ProbeTokens, Interruptible: true}
	turn, err := m.Broker.Enter(ctx, request, nil)
	if err != nil {
		return
	}
	defer turn.Release()
	_ = turn.Do(ctx, func(attempt broker.Attempt) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer attempt.OnInterrupt(cancel)()
		work(ctx)
		return nil // so that it is not run again
	})
}

// ReadAhead readies an owner's saved prompt while a person is still typing. It loads the model only if that evicts none.
func (m *Manager) ReadAhead(ctx context.Context, model, owner string) {
	if m.usesExternal() || m.Paused() != nil {
		return
	}
	server, err := m.Wake(ctx)
	if err != nil {
		return
	}
	request := ownTurn(model, client.Background)
	request.Wait = new(time.Duration(0))
	if !m.Cache.Attached(model) {
		_ = m.inTurn(ctx, request, func(ctx context.Context, _ modelserver.Endpoint) error { // whoever is in the way will load it
			if evicted, known := m.evictedBy(ctx, model); known && evicted == "" {
				m.Attach(ctx, server, model, true)
			}
			return nil
		})
	}
	m.whenFree(ctx, model, func(ctx context.Context) { m.Cache.ReadAhead(ctx, model, owner) })
}
