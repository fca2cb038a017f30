package models

import (
	"context"
	"net/http"
	"time"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/modelserver"
)

// load runs in the model's turn. A size that the request names is remembered once it has worked.
func (m *Manager) load(ctx context.Context, server modelserver.Endpoint, request client.LoadRequest, reason string) (client.Model, error) {
	model, err := m.findLoadable(ctx, server, request.Model)
	if err != nil || (model.Loaded && request.ContextSize == 0) { // loading it again could change its size, and so restart it
		return model, err
	}
	ctx, cancel := m.untilDone()
	defer cancel()
	if err := m.loadNow(ctx, server, request, reason); err != nil {
		return model, err
	}
	model.Loaded = true
	if request.ContextSize == 0 || server.External {
		return model, nil
	}
	return model, m.recordContextSize(ctx, server, model.ID, request.ContextSize)
}

func (m *Manager) loadNow(ctx context.Context, server modelserver.Endpoint, request client.LoadRequest, reason string) error {
	err := server.LoadWithOptions(ctx, m.Paths, request.Model, request.ContextSize)
	switch {
	case fault.Status(err) == http.StatusConflict:
		return err
	case err != nil:
		return serverFault("load "+request.Model, err)
	}
	m.Events.Info("model.loaded", request.Model, "loaded %s: %s", request.Model, reason)
	return nil
}

// SetContextSize records the user's size for a downloaded model, or with 0 returns to GAIA's rule, and saves it in
// Lemonade. A model that is loaded is loaded again in its turn; if that fails, a new size is not recorded.
func (m *Manager) SetContextSize(ctx context.Context, name string, size int, reason string) error {
	release := m.Leases.Hold(ownName)
	defer release()
	server, err := m.Wake(ctx)
	if err != nil {
		return err
	}
	if server.External {
		return errExternal(server, "set the context size")
	}
	model, err := m.findLoadable(ctx, server, name)
	if err != nil {
		return err
	}
	if model.Loaded && size > 0 {
		_, err := m.Load(ctx, client.LoadRequest{Model: name, ContextSize: size}, client.Interactive, reason)
		return err
	}
	if err := m.recordContextSize(ctx, server, model.ID, size); err != nil || !model.Loaded {
		return err
	}
	return m.Run(ctx, ownTurn(name, client.Interactive), func(server modelserver.Endpoint, _ string) error {
		ctx, cancel := m.untilDone()
		defer cancel()
		return m.loadNow(ctx, server, client.LoadRequest{Model: name}, reason)
	})
}

func (m *Manager) recordContextSize(ctx context.Context, server modelserver.Endpoint, model string, size int) error {
	err := modelserver.UpdatePrefs(ctx, m.Paths, func(prefs *modelserver.Prefs) error {
		chosen := prefs.Of(model)
		chosen.ContextSize = size
		prefs.Set(model, chosen)
		return nil
	})
	if err != nil {
		return err
	}
	return server.SaveOptions(ctx, m.Paths, model)
}

// SaveOptions gives every downloaded chat model of GAIA's own Lemonade its context size and flags. It is for a
// server that has just become ready, and for a model that has arrived other than by Pull.
func (m *Manager) SaveOptions(ctx context.Context) {
	limited, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	server, err := modelserver.Own(m.Paths)
	if err == nil {
		err = server.SaveOptions(limited, m.Paths, "")
	}
	if err != nil && ctx.Err() == nil {
		m.Events.Warn("model.failed", "", "a model that is loaded on demand may get a small context: %v", err)
	}
}
