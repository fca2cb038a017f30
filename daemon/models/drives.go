package models

import (
	"context"
	"net/http"
	"path/filepath"
	"strings"
	"sync"

	"gaiad/internal/fault"
	"gaiad/internal/modelfile"
	"gaiad/internal/modelid"
	"gaiad/internal/modelserver"
	"gaiad/lemonade"
)

// modelFiles is what a Manager remembers of the files that hold models.
type modelFiles struct {
	facts   sync.Map   // fileFacts by path
	paths   sync.Map   // of the downloaded models, by name
	editing sync.Mutex // one change of Lemonade's custom models at a time
	moving  sync.Mutex // one change of its store at a time

	mu       sync.Mutex // guards the rest
	store    string     // models_folder, while it is in force
	storeOut bool       // it was missing at the last look
	returned string     // the models for which Lemonade was last told to look again
}

// missing returns the drive or the file that a model of GAIA's own Lemonade lacks now, or "".
func (m *Manager) missing(model modelserver.Model) string {
	if !filepath.IsAbs(model.Checkpoint) {
		if model.IsDownloaded() && model.Recipe != "cloud" && model.Recipe != "flm" { // those two use no store
			return m.missingStore()
		}
		return ""
	}
	missing := modelfile.Missing(model.Checkpoint)
	for _, path := range model.Checkpoints {
		if missing == "" && path != model.Checkpoint && filepath.IsAbs(path) {
			missing = modelfile.Missing(path)
		}
	}
	return missing
}

func (m *Manager) missingStore() string {
	m.files.mu.Lock()
	store := m.files.store
	m.files.mu.Unlock()
	return modelfile.Missing(store)
}

// checkFiles comes before a load, since Lemonade answers one that fails by unloading every model.
func (m *Manager) checkFiles(server modelserver.Endpoint, model modelserver.Model) error {
	if server.External {
		return nil
	}
	if missing := m.missing(model); missing != "" {
		return errMissing(model.ID, missing)
	}
	if model.Recipe != "llamacpp" || !isLinked(model) {
		return nil
	}
	if _, err := m.readParts(model.Checkpoint); err != nil {
		return fault.New(http.StatusConflict, "%s cannot be used: %w", model.ID, err)
	}
	return nil
}

func errMissing(model, missing string) error {
	return fault.New(http.StatusConflict, "%s needs %s, which is missing", model, missing).
		Fix("plug its drive in, run `gaiad models link` if Ollama has updated it, or if it is gone for good run `gaiad models rm %s`", model)
}

// catalog is the server's, with any drive that has returned. Lemonade itself looks for files only when its catalog changes.
func (m *Manager) catalog(ctx context.Context, server modelserver.Endpoint) ([]modelserver.Model, error) {
	catalog, err := server.Catalog(ctx)
	if err == nil && !server.External && m.haveReturned(catalog) {
		err = m.editCustom(ctx, server, func(lemonade.CustomModels) error { return nil })
		if err == nil {
			m.SaveOptions(ctx)
			catalog, err = server.Catalog(ctx)
		}
	}
	if err != nil {
		return nil, serverFault("list the models", err)
	}
	return catalog, nil
}

// isUnplugged is true of a model that the server would list but for its drive.
func (m *Manager) isUnplugged(ctx context.Context, server modelserver.Endpoint, name string) bool {
	ctx, cancel := context.WithTimeout(ctx, listLimit)
	defer cancel()
	model, err := server.Model(ctx, modelid.Bare(name))
	return err == nil && filepath.IsAbs(model.Checkpoint)
}

// onDrives lists as downloaded every model that is, or would be with its drive plugged in.
func (m *Manager) onDrives(ctx context.Context, server modelserver.Endpoint) (models []modelserver.Model) {
	catalog, _ := m.catalog(ctx, server) // without it, none is known
	for _, model := range catalog {
		if model.IsDownloaded() || m.missing(model) != "" {
			model.Downloaded = nil
			models = append(models, model)
		}
	}
	return models
}

// haveReturned is true once for each return, even if Lemonade then finds some other fault with the files.
func (m *Manager) haveReturned(catalog []modelserver.Model) bool {
	var returned strings.Builder
	for _, model := range catalog {
		if !model.IsDownloaded() && filepath.IsAbs(model.Checkpoint) && m.missing(model) == "" {
			returned.WriteString(model.ID + " ")
		}
	}
	storeOut := m.missingStore() != ""
	m.files.mu.Lock()
	defer m.files.mu.Unlock()
	news := (returned.Len() > 0 && returned.String() != m.files.returned) || (m.files.storeOut && !storeOut)
	m.files.returned, m.files.storeOut = returned.String(), storeOut
	return news
}
