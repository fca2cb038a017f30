package models

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	"gaiad/internal/fault"
	"gaiad/internal/modelfile"
	"gaiad/internal/modelserver"
	"gaiad/internal/settings"
	"gaiad/internal/statefile"
	"gaiad/lemonade"
)

// Lemonade has one store, and sees nothing in an earlier one. So when models_folder moves the store, each model that stays
// behind is registered by its path, and gets its own entry back if the store returns.

// leftLabel marks a model that stayed behind. Unlike a linked one, it is ours to delete.
const leftLabel = "earlier-folder"

var storeFile = statefile.File[movedStore]{Name: "gaiad-model-store.json", Format: 1}

type movedStore struct {
	Format   int                  `json:"format"`
	Folder   string               `json:"folder,omitempty"`   // the models_folder in force
	Original string               `json:"original,omitempty"` // Lemonade's models_dir without it
	Moving   bool                 `json:"moving,omitempty"`   // a move was begun and not finished
	Left     map[string]leftModel `json:"left,omitempty"`
}

type leftModel struct {
	Store string          `json:"store"`
	Entry json.RawMessage `json:"entry,omitempty"` // as a custom model; nil for one of the catalog
}

// FollowStore applies models_folder to a Lemonade that has just become ready.
func (m *Manager) FollowStore(ctx context.Context) {
	if server, stopped := lemonade.Own(m.Paths); stopped == nil {
		if err := m.followStoreIfAlone(ctx, server, 0); err != nil {
			m.Events.Warn("model.failed", "", "%v", err)
		}
	}
}

// followStoreIfAlone is followStore for a caller that is no import, and has so many downloads of its own.
func (m *Manager) followStoreIfAlone(ctx context.Context, server modelserver.Endpoint, ownDownloads int) error {
	noImport := m.importing.TryAcquire(1)
	if noImport {
		defer m.importing.Release(1)
	}
	return m.followStore(ctx, server, noImport && len(m.Downloads()) <= ownDownloads)
}

// followStore comes before anything is written to the store. A move waits until the caller is alone, so that it strands no files.
func (m *Manager) followStore(ctx context.Context, server modelserver.Endpoint, alone bool) error {
	m.files.moving.Lock()
	defer m.files.moving.Unlock()
	state, _, err := storeFile.Find(m.Paths)
	if err != nil {
		return err
	}
	wanted := state.Folder
	if saved, unreadable := settings.Load(m.Paths.Settings()); unreadable == nil && alone {
		wanted = saved.ModelsFolder
	}
	missing := modelfile.Missing(wanted)
	if missing == "" && (wanted != state.Folder || state.Moving) {
		if err := m.moveStore(ctx, server, &state, wanted); err != nil {
			return serverFault("change the folder for new models", err)
		}
	}
	m.files.mu.Lock()
	defer m.files.mu.Unlock()
	m.files.store, m.files.storeOut = state.Folder, m.files.storeOut || missing != ""
	if missing != "" {
		return fault.New(http.StatusConflict, "models_folder is %s, and %s is missing", wanted, missing).
			Fix("plug its drive in, make the folder, or run `gaiad config unset models_folder`")
	}
	return nil
}

// moveStore can be repeated from any point at which it was cut off.
func (m *Manager) moveStore(ctx context.Context, server modelserver.Endpoint, state *movedStore, to string) (err error) {
	if state.Folder == "" && !state.Moving {
		state.Original, err = lemonade.ConfiguredStore(m.Paths)
		if err != nil {
			return err
		}
	}
	state.Format, state.Moving = storeFile.Format, true
	if err := m.leaveModels(ctx, server, state); err != nil {
		return err
	}
	if err := server.SetStore(ctx, cmp.Or(to, state.Original)); err != nil {
		return err
	}
	machine, err := server.Machine(ctx)
	if err != nil {
		return err
	}
	err = m.editCustom(ctx, server, func(custom lemonade.CustomModels) error {
		for name, left := range state.Left {
			var entry lemonade.CustomModel
			if json.Unmarshal(custom[name], &entry) != nil || !slices.Contains(entry.Labels, leftLabel) { // it was removed since
				delete(state.Left, name)
			} else if realPath(left.Store) == realPath(machine.Storage.Path) {
				custom[name] = left.Entry
				delete(state.Left, name)
			}
		}
		maps.DeleteFunc(custom, func(_ string, entry json.RawMessage) bool { return entry == nil })
		return nil
	})
	if err != nil {
		return err
	}
	state.Folder, state.Moving = to, false
	m.Events.Info("models.moved", "", "new models now go to %s", machine.Storage.Path)
	return storeFile.Save(m.Paths, *state)
}

// leaveModels registers each model of the present store by its path.
func (m *Manager) leaveModels(ctx context.Context, server modelserver.Endpoint, state *movedStore) error {
	machine, unknown := server.Machine(ctx)
	models, unlisted := server.Models(ctx)
	if err := cmp.Or(unknown, unlisted); err != nil {
		return err
	}
	entries := map[string]lemonade.CustomModel{}
	for _, model := range slices.DeleteFunc(models, func(model modelserver.Model) bool { return filepath.IsAbs(model.Checkpoint) }) {
		files, err := server.Files(ctx, model.ID)
		if err != nil {
			return err
		}
		if repositoryOf(files["main"]) != "" && !strings.HasPrefix(model.ID, "builtin.") {
			entries[model.ID] = lemonade.CustomModel{
				Source: lemonade.InPlace, Recipe: model.Recipe, Checkpoints: files, Labels: append(model.Labels, leftLabel), Options: model.Options,
			}
		}
	}
	if state.Left == nil {
		state.Left = map[string]leftModel{}
	}
	m.files.editing.Lock()
	defer m.files.editing.Unlock()
	return lemonade.EditCustomModels(m.Paths, func(custom lemonade.CustomModels) error {
		for name, entry := range entries {
			if !strings.Contains(string(custom[name]), `"`+leftLabel+`"`) { // else a move that was cut off has noted it
				state.Left[name] = leftModel{machine.Storage.Path, custom[name]}
			}
			custom.Set(name, entry)
		}
		return storeFile.Save(m.Paths, *state)
	})
}

// repositoryOf is the folder of a store that holds a file, and that Lemonade deletes with a model. It is "" if there is none.
func repositoryOf(path string) string {
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if name := filepath.Base(path); strings.HasPrefix(strings.TrimPrefix(name, "modelscope--"), "models--") {
			return path
		}
	}
	return ""
}
