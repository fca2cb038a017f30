package models

import (
	"cmp"
	"context"
	"net/http"

	"gaiad/broker"
	"gaiad/client"
	"gaiad/daemon/cache"
	"gaiad/internal/fault"
	"gaiad/internal/modelid"
	"gaiad/internal/modelserver"
	"gaiad/lemonade"
)

// Load has a downloaded model loaded, in its turn. A size that the request names is remembered once it has worked.
func (m *Manager) Load(ctx context.Context, request client.LoadRequest, priority client.Priority, reason string) (client.Model, error) {
	release := m.Leases.Hold(ownName)
	defer release()
	server, model, err := m.findLoadable(ctx, request.Model)
	if err != nil {
		return model, err
	}
	if !model.Loaded || request.ContextSize != 0 { // a turn would interrupt or wait for the model's own users
		err = m.inTurn(ctx, ownTurn(model.ID, priority), func(ctx context.Context, server modelserver.Endpoint) error {
			before, _ := server.Health(ctx)
			// Someone may have loaded it during the wait. Loading it again could change its size, and so restart it.
			if before.Has(model.ID) && request.ContextSize == 0 {
				return nil
			}
			if err := m.loadAtSize(ctx, server, model.ID, request.ContextSize, reason); err != nil {
				return err
			}
			model.Displaced = m.noteDisplaced(ctx, server, before, model.ID)
			return nil
		})
		model.Loaded = err == nil
	}
	if err == nil && request.Keep && !server.External {
		err = m.keep(model.ID)
		model.Kept = err == nil
	}
	return model, err
}

// findLoadable refuses a model that is not downloaded, which Lemonade would fetch while we held the slot.
func (m *Manager) findLoadable(ctx context.Context, name string) (modelserver.Endpoint, client.Model, error) {
	server, model, err := m.lookUp(ctx, name)
	switch {
	case err != nil:
		return server, model.Model, err
	case model.Recipe == "cloud":
		err = fault.New(http.StatusConflict, "%s runs at a cloud provider, and needs no loading", model.ID)
	case model.Server != "":
		err = fault.New(http.StatusConflict, "the server %s loads its models by itself", model.Server)
	case server.External && model.Recipe == "":
		err = fault.New(http.StatusConflict, "the server at %s is no Lemonade, and loads its models by itself", server.BaseURL)
	case model.Missing != "":
		err = errMissing(model.ID, model.Missing)
	case !model.Downloaded:
		err = errNotDownloaded(model.ID)
	}
	return server, model.Model, err
}

// noteDisplaced returns the models that a load has cost their place.
func (m *Manager) noteDisplaced(ctx context.Context, server modelserver.Endpoint, before modelserver.Health, by string) (names []string) {
	if len(before.Loaded) == 0 {
		return nil
	}
	after, err := server.Health(ctx)
	for _, model := range before.Loaded {
		if err == nil && !after.Has(model.Name) {
			name := modelid.Bare(model.Name)
			names = append(names, name)
			m.Events.Info("model.displaced", name, "%s was unloaded to make room for %s", name, by)
		}
	}
	return names
}

func (m *Manager) loadAtSize(ctx context.Context, server modelserver.Endpoint, model string, contextSize int, reason string) error {
	if err := m.loadNow(ctx, server, model, contextSize, reason); err != nil || contextSize == 0 || server.External {
		return err
	}
	return m.recordContextSize(ctx, server, model, contextSize)
}

func (m *Manager) loadNow(ctx context.Context, server modelserver.Endpoint, model string, contextSize int, reason string) error {
	m.MakeWay(ctx, model)
	err := m.loadWithOptions(ctx, server, model, contextSize)
	switch {
	case fault.Status(err) == http.StatusConflict:
		return err
	case err != nil:
		return serverFault("load "+model, err)
	}
	m.Events.Info("model.loaded", model, "loaded %s: %s", model, reason)
	return nil
}

// Unload stops keeping a model and frees it in its turn, or all if name is empty. It starts no server to do so.
func (m *Manager) Unload(ctx context.Context, name, reason string) (result client.ModelsReleased, err error) {
	prefs, err := m.Prefs()
	if err != nil && name != "" {
		return result, err
	}
	name = prefs.Resolve(name)
	result.Released, err = m.stopKeeping(name)
	if err == nil {
		result.Unloaded, err = m.unload(ctx, ownTurn(cmp.Or(name, "every model"), client.Interactive), name, reason)
	}
	return result, err
}

// UnloadAtOnce is Unload for all models, without waiting for a turn. A busy server refuses, and its models then stay kept.
func (m *Manager) UnloadAtOnce(ctx context.Context, reason string) ([]string, error) {
	if !m.Broker.Busy() {
		m.Cache.Save(ctx, "", cache.Hurried)
	}
	unloaded, err := m.Lemonade.Unload(ctx, reason)
	if err == nil {
		_, err = m.stopKeeping("")
	}
	return unloaded, err
}

func (m *Manager) unload(ctx context.Context, request broker.Request, name, reason string) ([]string, error) {
	target, err := lemonade.InUse(ctx, m.Paths)
	switch {
	case err != nil:
		return nil, unavailable(err)
	case target.Source == client.SourceSystem:
		return nil, fault.New(http.StatusConflict, "gaiad unloads nothing on the external server at %s", target.BaseURL)
	case target.External():
		return m.Lemonade.Unload(ctx, reason) // which refuses, and names the setting
	}
	turn, err := m.Broker.Enter(ctx, request, nil)
	if err != nil {
		return nil, err
	}
	defer turn.Release()
	ctx, cancel := m.untilDone()
	defer cancel()
	m.Cache.Save(ctx, name, cache.Hurried) // whoever comes now waits for this turn
	if name == "" {
		return m.Lemonade.Unload(ctx, reason)
	}
	return m.unloadNow(ctx, name, reason)
}

func (m *Manager) unloadNow(ctx context.Context, name, reason string) ([]string, error) {
	server, stopped := lemonade.Own(m.Paths)
	if stopped != nil {
		return []string{}, nil //nolint:nilerr // nothing is loaded
	}
	health, err := server.Health(ctx)
	if loaded, found := health.Find(name); found {
		name = loaded.Name
	}
	if err == nil {
		err = server.Unload(ctx, name)
	}
	switch {
	case modelserver.RefusalStatus(err) == http.StatusNotFound:
		return []string{}, nil
	case err != nil:
		return nil, serverFault("unload "+name, err)
	}
	m.Events.Info("models.unloaded", name, "unloaded %s: %s", name, reason)
	return []string{name}, nil
}
