package daemon

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"sync"

	"gaiad/client"
	"gaiad/internal/modelserver"
	"gaiad/internal/safefile"
	"gaiad/internal/settings"
	"gaiad/internal/textfile"
)

const (
	keptName   = "gaiad-openai-kept.json"
	keptFormat = 1
)

// keptModels are those that a person wants left in memory. Each has a hold on Lemonade.
type keptModels struct {
	mu    sync.Mutex
	holds map[string]func()
}

type keptFile struct {
	Format int      `json:"format"`
	Models []string `json:"models"`
}

// startModels loads the kept models and the one to preload, behind anyone who is waiting.
func (d *daemon) startModels() {
	var file keptFile
	if err := textfile.ReadJSON(d.paths.InHost(keptName), &file); err != nil && !errors.Is(err, fs.ErrNotExist) {
		aside, _ := safefile.SetAside(d.paths.InHost(keptName))
		d.events.Warn("model.failed", "", "cannot tell which models were kept: %v; the file is set aside as %s", err, aside)
	}
	d.openAI.kept.mu.Lock()
	for _, model := range file.Models {
		d.holdModelLocked(model)
	}
	d.openAI.kept.mu.Unlock()

	saved, _ := settings.Load(d.paths.Settings()) // openOpenAI has reported any fault
	d.background(func(ctx context.Context) {
		if saved.PreloadModel != "" {
			d.preload(ctx, saved.PreloadModel, "preload_model names it")
		}
		for _, model := range file.Models { // last, as they may share the preloaded model's place
			if d.isKept(model) {
				d.preload(ctx, model, "it is kept")
			}
		}
	})
}

func (d *daemon) preload(ctx context.Context, model, reason string) {
	if target, _ := modelserver.Choose(d.paths); target.External() {
		d.events.Info("model.skipped", model, "not loading %s: gaiad leaves an external server alone", model)
	} else if _, err := d.load(ctx, client.LoadRequest{Model: model}, client.Background, reason); err != nil && ctx.Err() == nil {
		d.events.Warn("model.failed", model, "cannot load %s, though %s: %v", model, reason, err)
	}
}

func (d *daemon) holdModelLocked(model string) {
	kept := &d.openAI.kept
	if kept.holds == nil {
		kept.holds = map[string]func(){}
	}
	if kept.holds[model] == nil {
		kept.holds[model] = d.leases.Hold("the kept model " + model)
	}
}

func (d *daemon) isKept(model string) bool {
	d.openAI.kept.mu.Lock()
	defer d.openAI.kept.mu.Unlock()
	return d.openAI.kept.holds[model] != nil
}

func (d *daemon) keepModel(model string) error {
	kept := &d.openAI.kept
	kept.mu.Lock()
	defer kept.mu.Unlock()
	if kept.holds[model] != nil {
		return nil
	}
	if err := d.saveKept(append(slices.Sorted(maps.Keys(kept.holds)), model)); err != nil {
		return err
	}
	d.holdModelLocked(model)
	d.events.Info("model.kept", model, "keeping %s until it is unloaded: a client asked for that", model)
	return nil
}

// releaseKept stops keeping a model, or all if name is empty, and returns those that were kept.
func (d *daemon) releaseKept(name string) (released []string, err error) {
	kept := &d.openAI.kept
	kept.mu.Lock()
	defer kept.mu.Unlock()
	released, remaining := []string{}, []string{}
	for _, model := range slices.Sorted(maps.Keys(kept.holds)) {
		if name == "" || (modelserver.Model{ID: model}).Is(name) {
			released = append(released, model)
		} else {
			remaining = append(remaining, model)
		}
	}
	if len(released) == 0 {
		return released, nil
	}
	if err := d.saveKept(remaining); err != nil {
		return nil, err
	}
	for _, model := range released {
		kept.holds[model]()
		delete(kept.holds, model)
		d.events.Info("model.released", model, "no longer keeping %s: a client asked for that", model)
	}
	return released, nil
}

func (d *daemon) saveKept(models []string) error {
	return safefile.WriteJSON(d.paths.InHost(keptName), keptFile{keptFormat, models})
}
