package models

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"time"

	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/modelid"
	"gaiad/internal/remedy"
	"gaiad/internal/settings"
	"gaiad/internal/statefile"
)

var prefsFile = statefile.File[Prefs]{Name: "gaiad-models.json", Format: 1}

// Prefs are what the user has chosen for single models.
type Prefs struct {
	Format    int                   `json:"format"`
	Models    map[string]ModelPrefs `json:"models,omitempty"`       // by name, without "user."
	Aliases   map[string]string     `json:"aliases,omitempty"`      // the model that each stands for
	Fallbacks map[string][]string   `json:"fallbacks,omitempty"`    // by alias: the models that follow that one, in order
	Default   string                `json:"port_default,omitempty"` // for the port's requests that name no model, or an unknown one
}

// ModelPrefs are the choices for one model. The zero value is no choice.
type ModelPrefs struct {
	ContextSize int  `json:"context_size,omitempty"`
	IdleMinutes *int `json:"idle_minutes,omitempty"` // 0 is never
}

// LoadPrefs reads them afresh.
func LoadPrefs(paths home.Paths) (Prefs, error) { return prefsFile.Load(paths) }

// Resolve returns the model that a name stands for, which is the name itself unless that is an alias.
func (p Prefs) Resolve(name string) string { return cmp.Or(p.Aliases[keyIn(p.Aliases, name)], name) }

// keyIn is the spelling under which a table has a name, or would add it.
func keyIn[T any](table map[string]T, name string) string {
	key, _ := modelid.Find(slices.Sorted(maps.Keys(table)), name, func(key string) string { return key })
	return cmp.Or(key, modelid.Bare(name))
}

// AliasesOf lists the names that stand for a model, and for no other.
func (p Prefs) AliasesOf(model string) (aliases []string) {
	for _, alias := range slices.Sorted(maps.Keys(p.Aliases)) {
		if modelid.Same(p.Aliases[alias], model) && p.Fallbacks[alias] == nil {
			aliases = append(aliases, alias)
		}
	}
	return aliases
}

// Of returns the choices for a model.
func (p Prefs) Of(model string) ModelPrefs { return p.Models[keyIn(p.Models, model)] }

// Set replaces the choices for a model.
func (p *Prefs) Set(model string, chosen ModelPrefs) {
	model = keyIn(p.Models, model)
	p.Models[model] = chosen
	if chosen == (ModelPrefs{}) {
		delete(p.Models, model)
	}
}

// Prefs are the user's choices for models, as they are now.
func (m *Manager) Prefs() (Prefs, error) {
	prefs, err := m.prefs.Get()
	if err != nil {
		return prefs, fault.New(http.StatusServiceUnavailable, "cannot read the aliases and the default model: %w", err).
			Fix("correct the file, or run `%s`", remedy.MoveAside(m.prefs.Path))
	}
	return prefs, nil
}

// updatePrefs saves what change makes of them. change gets maps that are not nil.
func (m *Manager) updatePrefs(change func(*Prefs) error) error {
	m.savingPrefs.Lock()
	defer m.savingPrefs.Unlock()
	defer m.prefs.Forget()
	saved, err := LoadPrefs(m.Paths)
	if err != nil {
		return err
	}
	prefs := Prefs{Format: prefsFile.Format, Default: saved.Default, Models: map[string]ModelPrefs{}, Aliases: map[string]string{}}
	prefs.Fallbacks = map[string][]string{}
	maps.Copy(prefs.Fallbacks, saved.Fallbacks)
	maps.Copy(prefs.Models, saved.Models)
	maps.Copy(prefs.Aliases, saved.Aliases)
	if err := change(&prefs); err != nil {
		return err
	}
	return prefsFile.Save(m.Paths, prefs)
}

func (m *Manager) updateModelPrefs(model string, change func(*ModelPrefs)) error {
	return m.updatePrefs(func(prefs *Prefs) error {
		chosen := prefs.Of(model)
		change(&chosen)
		prefs.Set(model, chosen)
		return nil
	})
}

// Expand returns the models that a name stands for, in order.
func (p Prefs) Expand(name string) []string {
	return append([]string{p.Resolve(name)}, p.Fallbacks[keyIn(p.Aliases, name)]...)
}

// setAlias removes the alias if there are no models.
func (p *Prefs) setAlias(alias string, models []string) {
	alias = keyIn(p.Aliases, alias)
	delete(p.Aliases, alias)
	delete(p.Fallbacks, alias)
	if len(models) > 0 {
		p.Aliases[alias] = models[0]
	}
	if len(models) > 1 {
		p.Fallbacks[alias] = models[1:]
	}
}

// drop takes models that have gone out of the aliases and the default.
func (p *Prefs) drop(gone func(model string) bool) {
	if !slices.ContainsFunc(p.Expand(p.Default), func(model string) bool { return !gone(model) }) {
		p.Default = ""
	}
	for _, alias := range slices.Collect(maps.Keys(p.Aliases)) {
		p.setAlias(alias, slices.DeleteFunc(p.Expand(alias), gone))
	}
}

// idleLimit is how long a model stays loaded without use. 0 is for ever.
func (p Prefs) idleLimit(model string, config settings.Config) time.Duration {
	return time.Duration(*cmp.Or(p.Of(model).IdleMinutes, &config.IdleTimeoutMinutes)) * time.Minute
}
