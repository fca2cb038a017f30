package modelserver

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"gaiad/internal/filelock"
	"gaiad/internal/hardware"
	"gaiad/internal/home"
	"gaiad/internal/statefile"
)

var prefsFile = statefile.File[Prefs]{Name: "gaiad-models.json", Format: 1}

// Prefs are what the user has chosen for single models.
type Prefs struct {
	Format  int                   `json:"format"`
	Models  map[string]ModelPrefs `json:"models,omitempty"`       // by name, without "user."
	Aliases map[string]string     `json:"aliases,omitempty"`      // the model that each stands for
	Default string                `json:"port_default,omitempty"` // serves the OpenAI port's requests for no model, or one that the server lacks
}

// ModelPrefs are the choices for one model. The zero value is no choice.
type ModelPrefs struct {
	ContextSize int  `json:"context_size,omitempty"`
	IdleMinutes *int `json:"idle_minutes,omitempty"` // 0 is never
}

// LoadPrefs reads them afresh.
func LoadPrefs(paths home.Paths) (Prefs, error) { return prefsFile.Load(paths) }

// Resolve returns the model that a name stands for, which is the name itself unless that is an alias.
func (p Prefs) Resolve(name string) string {
	return cmp.Or(p.Aliases[strings.TrimSuffix(name, ":latest")], name)
}

// Resolve is Prefs.Resolve with the home's aliases.
func Resolve(paths home.Paths, name string) (string, error) {
	prefs, err := LoadPrefs(paths)
	return prefs.Resolve(name), err
}

// AliasesOf lists the names that stand for a model.
func (p Prefs) AliasesOf(model string) (aliases []string) {
	for _, alias := range slices.Sorted(maps.Keys(p.Aliases)) {
		if SameModel(p.Aliases[alias], model) {
			aliases = append(aliases, alias)
		}
	}
	return aliases
}

// PrefsPath is where they are kept.
func PrefsPath(paths home.Paths) string { return prefsFile.Path(paths) }

// Of returns the choices for a model.
func (p Prefs) Of(model string) ModelPrefs { return p.Models[hardware.BareID(model)] }

// Set replaces the choices for a model.
func (p *Prefs) Set(model string, chosen ModelPrefs) {
	model = hardware.BareID(model)
	p.Models[model] = chosen
	if chosen == (ModelPrefs{}) {
		delete(p.Models, model)
	}
}

// UpdatePrefs saves what change makes of them, under a lock. change gets maps that are not nil.
func UpdatePrefs(ctx context.Context, paths home.Paths, change func(*Prefs) error) error {
	if err := paths.MakeHost(); err != nil {
		return err
	}
	lock, err := filelock.Wait(ctx, prefsFile.Path(paths)+".lock", 30*time.Second)
	if err != nil {
		return err
	}
	defer lock.Release()
	saved, err := prefsFile.Load(paths)
	if err != nil {
		return err
	}
	prefs := Prefs{Format: prefsFile.Format, Default: saved.Default, Models: map[string]ModelPrefs{}, Aliases: map[string]string{}}
	maps.Copy(prefs.Models, saved.Models)
	maps.Copy(prefs.Aliases, saved.Aliases)
	if err := change(&prefs); err != nil {
		return err
	}
	return prefsFile.Save(paths, prefs)
}
