package models

import (
	"cmp"
	"context"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/modelid"
	"gaiad/internal/modelserver"
	"gaiad/internal/plain"
	"gaiad/internal/settings"
)

// entries is the catalog, or just the model named only if that is downloaded, since Lemonade takes long to list many.
// all are the models among which the default one is chosen.
func (m *Manager) entries(ctx context.Context, server modelserver.Endpoint, only string) (entries, all []modelserver.Model, err error) {
	if only != "" && !server.External {
		remembered := m.Lists.models()
		if listed, found := modelserver.Find(remembered, only); found {
			if entry, err := server.Model(ctx, listed.ID); err == nil && entry.IsDownloaded() {
				return []modelserver.Model{entry}, remembered, nil
			}
		}
	}
	all, err = m.catalog(ctx, server)
	return all, all, err
}

// describe gives the user's choices for each of the entries.
func (m *Manager) describe(ctx context.Context, server modelserver.Endpoint, only string) ([]client.ModelDetails, error) {
	ctx, cancel := context.WithTimeout(ctx, callLimit) // both calls wait for any swap
	defer cancel()
	entries, all, err := m.entries(ctx, server, only)
	if err != nil {
		return nil, err
	}
	health, err := server.Health(ctx)
	if err != nil && !server.External {
		return nil, serverFault("tell which models are loaded", err)
	}
	prefs, err := m.Prefs()
	if err != nil {
		return nil, err
	}
	config, err := settings.LoadConfig(m.Paths.Config)
	if err != nil {
		return nil, err
	}
	chatModel, onDemand := modelserver.ChatModel(config.ChatModel(), all), !server.External && m.downloadsOnDemand()
	var models []client.ModelDetails
	for _, entry := range entries {
		loaded, isLoaded := health.Find(entry.ID)
		chosen, missing := prefs.Of(entry.ID), ""
		if !server.External {
			missing = m.missing(entry)
		}
		models = append(models, client.ModelDetails{
			Model: client.Model{
				ID: entry.ID, Labels: append([]string{}, entry.Labels...), Recipe: entry.Recipe, SizeBytes: entry.Bytes(),
				Downloaded: entry.IsDownloaded() && missing == "", Kept: !server.External && m.IsKept(entry.ID), Loaded: isLoaded,
				Default: entry.ID == chatModel, Aliases: prefs.AliasesOf(entry.ID), Linked: !server.External && isLinked(entry), Missing: missing,
			},
			Checkpoint: entry.Checkpoint, Device: loaded.Device, IdleMinutes: chosen.IdleMinutes, MaxContextSize: entry.MaxContext,
			ContextSize: modelserver.UsableContext(entry.Recipe, cmp.Or(loaded.Options.ContextSize, entry.Options.ContextSize), entry.MaxContext),
			External:    server.External,
			OnDemand:    onDemand && !entry.IsDownloaded() && entry.Recipe != "cloud" && !filepath.IsAbs(entry.Checkpoint),
		})
	}
	return models, nil
}

// List describes the downloaded models, or with all every one that the server knows.
func (m *Manager) List(ctx context.Context, all bool) ([]client.Model, error) {
	elsewhere := make(chan []modelserver.Model, 1)
	go func() { elsewhere <- m.RemoteModels(ctx, Everything) }()
	_, known, err := m.look(ctx, "")
	prefs, _ := m.Prefs() // look has met any fault
	for _, model := range <-elsewhere {
		known, err = append(known, describeRemote(model, prefs)), nil // `gaiad ps` tells of a main server that is missing or down
	}
	models := []client.Model{}
	for _, model := range known {
		if all || model.Downloaded || model.Missing != "" {
			models = append(models, model.Model)
		}
	}
	return models, err
}

// Show describes the model that a name or an alias means.
func (m *Manager) Show(ctx context.Context, name string) (client.ModelDetails, error) {
	_, model, err := m.pick(ctx, name, m.look)
	if err == nil && !model.External {
		facts := m.Facts(ctx, modelserver.Model{ID: model.ID, Recipe: model.Recipe, Checkpoint: model.Checkpoint, Downloaded: &model.Downloaded})
		model.Architecture, model.Parameters, model.Quantization = facts.Architecture, facts.Parameters, facts.Quantization
	}
	return model, err
}

// look is no use of a Lemonade that is running, so that a script which lists the models keeps none in memory.
func (m *Manager) look(ctx context.Context, only string) (modelserver.Endpoint, []client.ModelDetails, error) {
	if server, err := m.Locate(); err == nil && !server.External {
		if models, err := m.describe(ctx, server.Endpoint, only); err == nil {
			return server.Endpoint, models, nil
		}
	}
	release := m.Leases.Hold(ownName)
	defer release()
	return m.wakeAndDescribe(ctx, only)
}

// lookUp is Show for a caller that holds a lease, and goes on to use the server.
func (m *Manager) lookUp(ctx context.Context, name string) (modelserver.Endpoint, client.ModelDetails, error) {
	return m.pick(ctx, name, m.wakeAndDescribe)
}

type describer func(ctx context.Context, only string) (modelserver.Endpoint, []client.ModelDetails, error)

func (m *Manager) pick(ctx context.Context, name string, from describer) (modelserver.Endpoint, client.ModelDetails, error) {
	var none client.ModelDetails
	prefs, err := m.Prefs()
	if err != nil {
		return modelserver.Endpoint{}, none, err
	}
	name = prefs.Resolve(name)
	remote, name, err := m.RemoteOf(name)
	if err != nil {
		return modelserver.Endpoint{}, none, err
	}
	if remote != nil {
		model, err := remote.describe(ctx, name, prefs)
		return modelserver.Endpoint{BaseURL: remote.BaseURL, External: true}, model, err
	}
	server, models, err := from(ctx, name)
	if err != nil {
		return server, none, err
	}
	if model, found := find(models, name); found {
		return server, model, nil
	}
	return server, none, errUnknown(name, models)
}

func (m *Manager) wakeAndDescribe(ctx context.Context, only string) (modelserver.Endpoint, []client.ModelDetails, error) {
	server, err := m.Wake(ctx)
	if err != nil {
		return modelserver.Endpoint{}, nil, err
	}
	models, err := m.describe(ctx, server.Endpoint, only)
	return server.Endpoint, models, err
}

func find(models []client.ModelDetails, name string) (client.ModelDetails, bool) {
	return modelid.Find(models, name, func(model client.ModelDetails) string { return model.ID })
}

func errUnknown(name string, models []client.ModelDetails) error {
	unknown := fault.New(http.StatusNotFound, "there is no model %q", plain.Cut(name, 200))
	if names := nearest(name, models); len(names) > 0 {
		return unknown.Fix("try %s, or see `gaiad models list --all`", strings.Join(names, ", "))
	}
	return unknown.Fix("see `gaiad models list --all`")
}

// nearest returns up to three models whose names have at least half of a name's pairs of letters. The downloaded win a tie.
func nearest(name string, models []client.ModelDetails) (names []string) {
	name = strings.ToLower(name)
	score := func(model client.ModelDetails) (points int) {
		id := strings.ToLower(model.ID)
		for i := range len(name) - 1 {
			if strings.Contains(id, name[i:i+2]) {
				points += 2
			}
		}
		if points > 0 && model.Downloaded {
			points++
		}
		return points
	}
	models = slices.DeleteFunc(slices.Clone(models), func(model client.ModelDetails) bool { return score(model) <= len(name) })
	slices.SortStableFunc(models, func(a, b client.ModelDetails) int { return score(b) - score(a) })
	for _, model := range models[:min(len(models), 3)] {
		names = append(names, model.ID)
	}
	return names
}

func errExternal(server modelserver.Endpoint, instead string) error {
	return fault.New(http.StatusConflict, "gaiad changes nothing on the external server at %s", server.BaseURL).Fix("%s there", instead)
}

func errNotDownloaded(name string) *fault.Error {
	return fault.New(http.StatusConflict, "%s is not downloaded", name).Fix("run `gaiad models pull %s`", name)
}
