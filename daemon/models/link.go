package models

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/modelfile"
	"gaiad/internal/modelid"
	"gaiad/internal/modelserver"
	"gaiad/lemonade"
)

// Link has Lemonade use the models in some folders where they are. Those that it has already are left out.
func (m *Manager) Link(ctx context.Context, request client.LinkRequest) (client.ModelsLinked, error) {
	result := client.ModelsLinked{Models: []client.FoundModel{}, Skipped: []client.SkippedFile{}}
	var found []modelfile.Model
	for _, path := range request.Paths {
		here, err := modelfile.Find(ctx, path)
		if err != nil {
			return result, fault.New(http.StatusUnprocessableEntity, "cannot look in %s: %w", path, err).Fix("name a folder of models")
		}
		found = append(found, here.Models...)
		for _, skipped := range here.Skipped {
			result.Skipped = append(result.Skipped, client.SkippedFile{Path: skipped.Path, Reason: skipped.Why.Error()})
		}
	}
	if len(found) == 0 {
		return result, nil
	}
	server, done, err := m.beginAdding(ctx)
	if err != nil {
		return result, err
	}
	defer done()
	fresh, err := m.nameFresh(ctx, server, found)
	if err != nil {
		return result, err
	}
	machine, _ := server.Machine(ctx) // without it, what fits is unknown
	result.Known = len(found) - len(fresh)
	for _, model := range fresh {
		size := model.Bytes()
		result.Models = append(result.Models, client.FoundModel{
			ID: model.Name, SizeBytes: size, Fits: fits(machine, model.Name, size), Labels: labelsOf(model),
			Downloaded: true, Path: model.Parts[0], Note: model.Note,
		})
	}
	if request.DryRun || len(fresh) == 0 {
		return result, nil
	}
	if err := m.register(server, lemonade.InPlace, fresh...); err != nil {
		return result, serverFault("link the models", err)
	}
	m.Events.Info("models.linked", "", "linked %d of the models in %s", len(fresh), strings.Join(request.Paths, ", "))
	return result, nil
}

// beginAdding returns GAIA's own Lemonade, to which nobody else adds a model's files until done is called.
func (m *Manager) beginAdding(ctx context.Context) (_ modelserver.Endpoint, done func(), err error) {
	release := m.Leases.Hold(ownName)
	server, err := m.Wake(ctx)
	if err == nil && server.External {
		err = errExternal(server.Endpoint, "add the model")
	}
	if err == nil {
		err = m.importing.Acquire(ctx, 1)
	}
	if err != nil {
		release()
		return modelserver.Endpoint{}, nil, err
	}
	return server.Endpoint, func() { m.importing.Release(1); release() }, nil
}

// unfitForName is what a name cannot hold or begin with, for the sake of shells, addresses and Lemonade's prefixes.
var unfitForName = regexp.MustCompile(`(?i)^(-|(user|extra|builtin)\.)+|[^\pL\pN._:/+-]+`)

// nameFresh returns the models that the server lacks, each under a name that is free.
func (m *Manager) nameFresh(
	ctx context.Context, server modelserver.Endpoint, found []modelfile.Model,
) (fresh []modelfile.Model, err error) {
	catalog, err := m.catalog(ctx, server)
	if err != nil {
		return nil, err
	}
	prefs, err := m.Prefs()
	if err != nil {
		return nil, err
	}
	holders, used := map[string]string{}, map[string]bool{} // each name's file, and each file
	for _, model := range catalog {
		path := model.Checkpoint
		if model.IsDownloaded() && model.Recipe == "llamacpp" && !filepath.IsAbs(path) {
			files, _ := server.Files(ctx, model.ID) // at worst it is offered again
			path = files["main"]
		}
		path = realPath(path)
		holders[modelid.Key(model.ID)], used[path] = path, true
	}
	for _, model := range found {
		path, base := realPath(model.Parts[0]), strings.Trim(unfitForName.ReplaceAllString(model.Name, "-"), "-")
		if base == "" || strings.EqualFold(base, "model") {
			base = strings.Trim(unfitForName.ReplaceAllString(filepath.Base(filepath.Dir(model.Parts[0]))+"-model", "-"), "-")
		}
		model.Name = base
		holder, taken := holders[modelid.Key(base)]
		if taken && model.Tagged && realPath(filepath.Dir(holder)) == filepath.Dir(path) && modelfile.Missing(holder) != "" {
			holder, taken = path, false // Ollama has updated it
		}
		for n := 2; holder != path && (taken || prefs.Resolve(model.Name) != model.Name); n++ {
			model.Name = fmt.Sprintf("%s-%d", base, n)
			holder, taken = holders[modelid.Key(model.Name)]
		}
		if !taken && (model.Tagged || !used[path]) {
			holders[modelid.Key(model.Name)], used[path] = path, true
			fresh = append(fresh, model)
		}
	}
	return fresh, nil
}

func realPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil && filepath.IsAbs(path) {
		return resolved
	}
	return path
}

func labelsOf(model modelfile.Model) []string {
	labels := []string{model.Job}
	if model.Projector != "" {
		labels = append(labels, "vision")
	}
	if kind := model.DraftKind(); kind != "draft" {
		labels = append(labels, kind)
	}
	return labels
}

// register adds models to Lemonade's catalog in one step. Each entry holds its options, so that the first request has them.
func (m *Manager) register(server modelserver.Endpoint, source string, models ...modelfile.Model) error {
	ctx, cancel := m.untilDone()
	defer cancel()
	entries, err := m.entriesFor(ctx, server, source, models)
	if err != nil {
		return err
	}
	return m.editCustom(ctx, server, func(custom lemonade.CustomModels) error {
		maps.Copy(custom, entries)
		return nil
	})
}

func (m *Manager) entriesFor(
	ctx context.Context, server modelserver.Endpoint, source string, models []modelfile.Model,
) (lemonade.CustomModels, error) {
	m.savingOptions.Lock()
	defer m.savingOptions.Unlock()
	rule, err := readRule(ctx, server, m.Paths)
	if err != nil {
		return nil, err
	}
	entries, written := lemonade.CustomModels{}, map[string]overwrite{}
	maps.Copy(written, rule.written)
	rule.written = nil // an earlier holder of a name leaves nothing to its heir
	for _, model := range models {
		labels := append(labelsOf(model), "custom")
		options := rule.overwriteOf(modelserver.Model{ID: model.Name, Recipe: "llamacpp", Labels: labels, MaxContext: model.Context})
		written[modelid.Key(model.Name)] = options
		files := map[string]string{"main": model.Parts[0], "mmproj": model.Projector, "draft": model.Draft}
		maps.DeleteFunc(files, func(_, path string) bool { return path == "" })
		entries.Set(model.Name,
			lemonade.CustomModel{Source: source, Recipe: "llamacpp", Checkpoints: files, Labels: labels, Options: options.After})
	}
	return entries, writtenFile.Save(m.Paths, writtenOptions{Format: writtenFile.Format, Models: written})
}

// editCustom changes Lemonade's custom models, and has it take them up.
func (m *Manager) editCustom(ctx context.Context, server modelserver.Endpoint, edit func(lemonade.CustomModels) error) error {
	m.files.editing.Lock()
	err := lemonade.EditCustomModels(m.Paths, edit)
	if err == nil {
		err = server.Reload(ctx)
	}
	m.files.editing.Unlock()
	m.Changed()
	return err
}

// unregister makes Lemonade forget a model without touching its files. It calls unloaded once they are not in use.
func (m *Manager) unregister(ctx context.Context, server modelserver.Endpoint, model modelserver.Model, unloaded func() error) error {
	if err := server.Unload(ctx, model.ID); err != nil && modelserver.RefusalStatus(err) != http.StatusNotFound {
		return err
	}
	if err := unloaded(); err != nil {
		return err
	}
	if err := server.ChangeOptions(ctx, model.ID, changesBetween(model.Options, modelserver.LoadOptions{})); err != nil {
		return err
	}
	return m.editCustom(ctx, server, func(custom lemonade.CustomModels) error {
		name := strings.TrimPrefix(model.ID, "user.")
		if custom[name] == nil && isLinked(model) {
			return fault.New(http.StatusConflict, "Lemonade finds it through its own extra_models_dir").Fix("change that setting of Lemonade's")
		}
		delete(custom, name)
		return nil
	})
}

// isLinked is true of a model whose files are someone else's.
func isLinked(model modelserver.Model) bool {
	return filepath.IsAbs(model.Checkpoint) && !slices.Contains(model.Labels, leftLabel)
}
