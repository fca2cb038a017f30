package models

import (
	"context"
	"maps"
	"slices"
	"sync"

	"gaiad/client"
	"gaiad/internal/modelid"
	"gaiad/internal/settings"
	"gaiad/internal/statefile"
)

var keptFile = statefile.File[keptList]{Name: "gaiad-openai-kept.json", Format: 1}

type keptList struct {
	Format int      `json:"format"`
	Models []string `json:"models"`
}

// keptModels are those that a person wants left in memory.
type keptModels struct {
	mu    sync.Mutex        // guards holds and the file
	holds map[string]func() // what releases each one's lease on Lemonade
}

// Restore keeps the models that the last daemon kept, and goes on with its pause.
func (m *Manager) Restore() {
	m.restoreDeferrals()
	saved, err := keptFile.Recover(m.Paths)
	if err != nil {
		m.Events.Warn("model.failed", "", "cannot tell which models were kept: %v", err)
	}
	m.kept.mu.Lock()
	defer m.kept.mu.Unlock()
	for _, model := range saved.Models {
		m.holdLocked(model)
	}
}

// Preload loads preload_model and the kept models, behind anyone who is waiting. It does so again after each pause, until ctx ends.
func (m *Manager) Preload(ctx context.Context) {
	for {
		m.preloadAll(ctx)
		select {
		case <-m.deferrals.preloadDue:
		case <-ctx.Done():
			return
		}
	}
}

func (m *Manager) preloadAll(ctx context.Context) {
	saved, err := settings.Load(m.Paths.Settings())
	if err != nil {
		m.Events.Warn("model.failed", "", "cannot tell which model to preload: %v", err)
	}
	if saved.PreloadModel != "" {
		m.preload(ctx, saved.PreloadModel, "preload_model names it")
	}
	for _, model := range m.keptNames() { // last, as they may share the preloaded model's place
		if m.IsKept(model) {
			m.preload(ctx, model, "it is kept")
		}
	}
}

func (m *Manager) preload(ctx context.Context, model, reason string) {
	if m.putsOffPreload() || slices.Contains(m.awaitingRoom(), modelid.Key(model)) {
		return
	}
	if m.usesExternal() {
		m.Events.Info("model.skipped", model, "not loading %s: gaiad leaves an external server alone", model)
		return
	}
	if _, err := m.Load(ctx, client.LoadRequest{Model: model}, client.Background, reason); err != nil && ctx.Err() == nil {
		m.Events.Warn("model.failed", model, "cannot load %s, though %s: %v", model, reason, err)
	}
}

// UnloadUnlessKept is an app's wish, which gives way to a person's and interrupts nobody.
func (m *Manager) UnloadUnlessKept(ctx context.Context, name, reason string) error {
	if m.usesExternal() || m.IsKept(name) {
		return nil
	}
	_, err := m.unload(ctx, ownTurn(name, client.Background), name, reason)
	return err
}

func (m *Manager) holdLocked(model string) {
	if m.kept.holds[model] == nil {
		m.kept.holds[model] = m.Leases.HoldServer("the kept model " + model)
	}
}

func (m *Manager) keptNames() []string {
	m.kept.mu.Lock()
	defer m.kept.mu.Unlock()
	return slices.Sorted(maps.Keys(m.kept.holds))
}

func (m *Manager) keptKeys() []string {
	kept := m.keptNames()
	for i := range kept {
		kept[i] = modelid.Key(kept[i])
	}
	return kept
}

// IsKept reports whether a person wants a model left in memory.
func (m *Manager) IsKept(model string) bool {
	return slices.ContainsFunc(m.keptNames(), func(kept string) bool { return modelid.Same(kept, model) })
}

func (m *Manager) keep(model string) error {
	m.kept.mu.Lock()
	defer m.kept.mu.Unlock()
	if m.kept.holds[model] != nil {
		return nil
	}
	if err := m.saveKept(append(slices.Sorted(maps.Keys(m.kept.holds)), model)); err != nil {
		return err
	}
	m.holdLocked(model)
	m.Events.Info("model.kept", model, "keeping %s until it is unloaded: a client asked for that", model)
	return nil
}

// stopKeeping releases a model, or all if name is empty, and returns those that were kept.
func (m *Manager) stopKeeping(name string) ([]string, error) {
	m.kept.mu.Lock()
	defer m.kept.mu.Unlock()
	released, remaining := []string{}, []string{}
	for _, model := range slices.Sorted(maps.Keys(m.kept.holds)) {
		if name == "" || modelid.Same(model, name) {
			released = append(released, model)
		} else {
			remaining = append(remaining, model)
		}
	}
	if len(released) == 0 {
		return released, nil
	}
	if err := m.saveKept(remaining); err != nil {
		return nil, err
	}
	for _, model := range released {
		m.releaseLocked(model, "a client asked for that")
	}
	return released, nil
}

// FollowKept obeys an edit of the list of kept models, or repairs it if it has been deleted or damaged.
func (m *Manager) FollowKept() (report string, err error) {
	m.kept.mu.Lock()
	defer m.kept.mu.Unlock()
	saved, found, _ := keptFile.Find(m.Paths) // WriteBack meets the same error
	if !found && len(m.kept.holds) > 0 {
		return keptFile.WriteBack(m.Paths, keptList{keptFile.Format, slices.Sorted(maps.Keys(m.kept.holds))})
	}
	for model := range m.kept.holds {
		if !slices.Contains(saved.Models, model) {
			m.releaseLocked(model, "its file no longer lists it")
		}
	}
	for _, model := range saved.Models {
		m.holdLocked(model)
	}
	return "", nil
}

func (m *Manager) releaseLocked(model, reason string) {
	m.kept.holds[model]()
	delete(m.kept.holds, model)
	m.Events.Info("model.released", model, "no longer keeping %s: %s", model, reason)
}

func (m *Manager) saveKept(models []string) error {
	return keptFile.Save(m.Paths, keptList{keptFile.Format, models})
}
