package models

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/modelid"
	"gaiad/internal/modelserver"
	"gaiad/internal/settings"
)

// Usual is the value that returns a choice to its default.
const Usual = -1

var aliasForm = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._:/-]{0,127}$`)

// SetAlias makes a name stand for a model. Only gaiad knows the alias, so it works with any server.
func (m *Manager) SetAlias(ctx context.Context, alias client.ModelAlias) (client.ModelAlias, error) {
	if alias.Model == "" {
		return m.removeAlias(alias)
	}
	alias.Alias = strings.TrimSuffix(alias.Alias, ":latest")
	if !aliasForm.MatchString(alias.Alias) {
		return alias, fault.New(http.StatusUnprocessableEntity,
			"an alias is 1 to 128 letters, digits and . _ : / -, and begins with a letter or digit")
	}
	names, err := m.modelsOf(ctx, append([]string{alias.Model}, alias.Fallbacks...))
	if err != nil {
		return alias, err
	}
	if err := m.checkAliasIsFree(ctx, alias.Alias, names); err != nil {
		return alias, err
	}
	alias.Model, alias.Fallbacks = names[0], names[1:]
	err = m.updatePrefs(func(prefs *Prefs) error {
		prefs.setAlias(alias.Alias, names)
		return nil
	})
	return alias, err
}

// modelsOf gives each model that some names and aliases mean, once and in order.
func (m *Manager) modelsOf(ctx context.Context, names []string) (models []string, err error) {
	prefs, _ := m.Prefs() // Show meets any fault
	for _, name := range names {
		for _, meant := range prefs.Expand(name) {
			model, err := m.Show(ctx, meant)
			if err != nil {
				return nil, err
			}
			if !slices.Contains(models, model.ID) {
				models = append(models, model.ID)
			}
		}
	}
	return models, nil
}

// checkAliasIsFree needs no main server if the alias's models are all elsewhere.
func (m *Manager) checkAliasIsFree(ctx context.Context, alias string, models []string) error {
	_, known, err := m.look(ctx, "")
	isHere := func(model string) bool { return !IsElsewhere(m.Paths, model) }
	if err != nil && slices.ContainsFunc(models, isHere) {
		return err
	}
	if _, taken := find(known, alias); taken {
		return fault.New(http.StatusConflict, "%s is the name of a model", alias).Fix("choose another alias")
	}
	return nil
}

func (m *Manager) removeAlias(alias client.ModelAlias) (client.ModelAlias, error) {
	err := m.updatePrefs(func(prefs *Prefs) error {
		alias.Alias = keyIn(prefs.Aliases, alias.Alias)
		alias.Model = prefs.Aliases[alias.Alias]
		if alias.Model == "" {
			return fault.New(http.StatusNotFound, "there is no alias %q", alias.Alias).Fix("see `gaiad models alias`")
		}
		alias.Fallbacks = prefs.Fallbacks[alias.Alias]
		prefs.setAlias(alias.Alias, nil)
		if prefs.Default == alias.Alias {
			prefs.Default = ""
		}
		return nil
	})
	return alias, err
}

// Set saves a model's context size and idle time.
func (m *Manager) Set(ctx context.Context, choices client.ModelChoices, reason string) (client.ModelDetails, error) {
	release := m.Leases.Hold(ownName)
	defer release()
	server, model, err := m.lookUp(ctx, choices.Model)
	if err == nil && server.External {
		err = errExternal(server, "set that")
	}
	if err == nil && choices.ContextSize != nil {
		err = m.setContextSize(ctx, model.ID, max(*choices.ContextSize, 0), reason)
	}
	if err == nil && choices.IdleMinutes != nil {
		err = m.setIdleMinutes(model.ID, choices.IdleMinutes)
	}
	if err != nil {
		return model, err
	}
	return m.Show(ctx, model.ID)
}

func (m *Manager) setIdleMinutes(model string, minutes *int) error {
	if *minutes == Usual {
		minutes = nil
	}
	return m.updateModelPrefs(model, func(chosen *ModelPrefs) { chosen.IdleMinutes = minutes })
}

// SetDefault chooses the model for requests that name none.
func (m *Manager) SetDefault(ctx context.Context, choice client.DefaultModel) (model client.ModelDetails, err error) {
	if choice.Model != "" {
		model, err = m.Show(ctx, choice.Model)
	}
	switch {
	case err != nil:
		return model, err
	case choice.Port:
		model.Labels = append([]string{}, model.Labels...) // never null, even when the default is removed
		err = m.updatePrefs(func(prefs *Prefs) error {
			prefs.Default = model.ID
			if len(prefs.Expand(choice.Model)) > 1 {
				prefs.Default = keyIn(prefs.Aliases, choice.Model)
			}
			return nil
		})
		return model, err
	case model.Server != "":
		return model, fault.New(http.StatusConflict, "GAIA's own programs use the default model too, and cannot reach %s", model.Server).
			Fix("name it with -m, or make it the default of other apps with `gaiad openai default`")
	case !model.Downloaded && model.Recipe != "cloud":
		return model, errNotDownloaded(model.ID)
	case len(model.Labels) > 0 && !(modelserver.Model{ID: model.ID, Labels: model.Labels}).Chats():
		return model, fault.New(http.StatusConflict, "%s is not a chat model", model.ID).Fix("see `gaiad models list`")
	}
	err = settings.Save(m.Paths, settings.DefaultModelChanges(model.ID))
	model.Default = err == nil
	return model, err
}

// forgetChoices removes every choice that names a model, so that none points at nothing.
func (m *Manager) forgetChoices(model string) error {
	_, keptErr := m.stopKeeping(model)
	config, configErr := settings.LoadConfig(m.Paths.Config)
	saved, settingsErr := settings.Load(m.Paths.Settings())
	failures := []error{keptErr, configErr, settingsErr}
	naming := map[string]string{"default_model": config.DefaultModel, "last_model": config.LastModel, "preload_model": saved.PreloadModel}
	for key, named := range naming {
		if modelid.Same(named, model) {
			failures = append(failures, settings.Save(m.Paths, settings.Changes{key: nil}))
		}
	}
	return errors.Join(append(failures, m.updatePrefs(func(prefs *Prefs) error {
		prefs.drop(func(other string) bool { return modelid.Same(other, model) })
		prefs.Set(model, ModelPrefs{})
		return nil
	}))...)
}

// setContextSize records the user's size for a downloaded model, or with 0 returns to GAIA's rule, and saves it in
// Lemonade. A model that is loaded is loaded again in its turn; if that fails, a new size is not recorded.
func (m *Manager) setContextSize(ctx context.Context, name string, size int, reason string) error {
	server, model, err := m.findLoadable(ctx, name)
	if err != nil {
		return err
	}
	if model.Loaded && size > 0 {
		_, err := m.Load(ctx, client.LoadRequest{Model: name, ContextSize: size}, client.Interactive, reason)
		return err
	}
	if err := m.recordContextSize(ctx, server, name, size); err != nil || !model.Loaded {
		return err
	}
	return m.inTurn(ctx, ownTurn(name, client.Interactive), func(ctx context.Context, server modelserver.Endpoint) error {
		return m.loadNow(ctx, server, name, 0, reason)
	})
}

func (m *Manager) recordContextSize(ctx context.Context, server modelserver.Endpoint, model string, size int) error {
	err := m.updateModelPrefs(model, func(chosen *ModelPrefs) { chosen.ContextSize = size })
	if err == nil {
		_, err = m.saveOptions(ctx, server, model)
	}
	return err
}
