package models

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"strings"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/modelserver"
	"gaiad/internal/settings"
)

// Usual is the value that returns a choice to its default.
const Usual = -1

var aliasForm = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._:/-]{0,127}$`)

// SetAlias makes a name stand for a model. Only gaiad knows the alias, so it works with any server.
func (m *Manager) SetAlias(ctx context.Context, alias client.ModelAlias) (client.ModelAlias, error) {
	if alias.Model == "" {
		return m.removeAlias(ctx, alias)
	}
	alias.Alias = strings.TrimSuffix(alias.Alias, ":latest")
	if !aliasForm.MatchString(alias.Alias) {
		return alias, fault.New(http.StatusUnprocessableEntity, "an alias is 1 to 128 letters, digits and . _ : / -, and begins with a letter or digit")
	}
	release := m.Leases.Hold(ownName)
	defer release()
	_, models, err := m.wakeAndDescribe(ctx)
	if err != nil {
		return alias, err
	}
	if _, taken := find(models, alias.Alias); taken {
		return alias, fault.New(http.StatusConflict, "%s is the name of a model", alias.Alias).Fix("choose another alias")
	}
	err = modelserver.UpdatePrefs(ctx, m.Paths, func(prefs *modelserver.Prefs) error {
		model, found := find(models, prefs.Resolve(alias.Model))
		if !found {
			return errUnknown(alias.Model, models)
		}
		alias.Model, prefs.Aliases[alias.Alias] = model.ID, model.ID
		return nil
	})
	return alias, err
}

func (m *Manager) removeAlias(ctx context.Context, alias client.ModelAlias) (client.ModelAlias, error) {
	err := modelserver.UpdatePrefs(ctx, m.Paths, func(prefs *modelserver.Prefs) error {
		alias.Model = prefs.Aliases[alias.Alias]
		if alias.Model == "" {
			return fault.New(http.StatusNotFound, "there is no alias %q", alias.Alias).Fix("see `gaiad models alias`")
		}
		delete(prefs.Aliases, alias.Alias)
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
		err = m.SetContextSize(ctx, model.ID, max(*choices.ContextSize, 0), reason)
	}
	if err == nil && choices.IdleMinutes != nil {
		err = m.setIdleMinutes(ctx, model.ID, choices.IdleMinutes)
	}
	if err != nil {
		return model, err
	}
	return m.Show(ctx, model.ID)
}

func (m *Manager) setIdleMinutes(ctx context.Context, model string, minutes *int) error {
	if *minutes == Usual {
		minutes = nil
	}
	return modelserver.UpdatePrefs(ctx, m.Paths, func(prefs *modelserver.Prefs) error {
		chosen := prefs.Of(model)
		chosen.IdleMinutes = minutes
		prefs.Set(model, chosen)
		return nil
	})
}

// SetDefault also removes last_model, which would outrank the choice.
func (m *Manager) SetDefault(ctx context.Context, name string) (client.ModelDetails, error) {
	model, err := m.Show(ctx, name)
	switch {
	case err != nil:
		return model, err
	case !model.Downloaded && model.Recipe != "cloud":
		return model, errNotDownloaded(model.ID)
	case len(model.Labels) > 0 && !(modelserver.Model{ID: model.ID, Labels: model.Labels}).Chats():
		return model, fault.New(http.StatusConflict, "%s is not a chat model", model.ID).Fix("see `gaiad models list`")
	}
	model.Default = true
	return model, settings.Save(m.Paths, settings.Changes{"default_model": model.ID, "last_model": nil})
}

// forgetChoices removes every choice that names a model, so that none points at nothing.
func (m *Manager) forgetChoices(ctx context.Context, model string) error {
	_, keptErr := m.stopKeeping(model)
	config, _ := settings.LoadConfig(m.Paths.Config) // a file that cannot be read names no model
	saved, _ := settings.Load(m.Paths.Settings())
	failures := []error{keptErr}
	for key, named := range map[string]string{"default_model": config.DefaultModel, "last_model": config.LastModel, "preload_model": saved.PreloadModel} {
		if modelserver.SameModel(named, model) {
			failures = append(failures, settings.Save(m.Paths, settings.Changes{key: nil}))
		}
	}
	return errors.Join(append(failures, modelserver.UpdatePrefs(ctx, m.Paths, func(prefs *modelserver.Prefs) error {
		for _, alias := range prefs.AliasesOf(model) {
			delete(prefs.Aliases, alias)
		}
		if modelserver.SameModel(prefs.Default, model) {
			prefs.Default = ""
		}
		prefs.Set(model, modelserver.ModelPrefs{})
		return nil
	}))...)
}
