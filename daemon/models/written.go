package models

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"gaiad/internal/home"
	"gaiad/internal/modelid"
	"gaiad/internal/modelserver"
	"gaiad/internal/safefile"
	"gaiad/internal/statefile"
	"gaiad/internal/textfile"
	"gaiad/lemonade"
)

var writtenFile = statefile.File[writtenOptions]{Name: "gaiad-written-options.json", Format: 1}

// writtenOptions tell the options that gaiad saved in Lemonade from those that a user did.
type writtenOptions struct {
	Format int                  `json:"format"`
	Models map[string]overwrite `json:"models"` // by modelid.Key
}

// overwrite is one model's options without gaiad's changes, and with them.
type overwrite struct {
	Before modelserver.LoadOptions `json:"before"`
	After  modelserver.LoadOptions `json:"after"`
}

// undo takes gaiad's changes out of the saved options. A value that someone has changed since is theirs, and stays.
func (o overwrite) undo(saved modelserver.LoadOptions) modelserver.LoadOptions {
	if saved.ContextSize == o.After.ContextSize {
		saved.ContextSize = o.Before.ContextSize
	}
	if saved.Args == o.After.Args {
		saved.Args = o.Before.Args
	}
	if saved.Backend == o.After.Backend {
		saved.Backend = o.Before.Backend
	}
	return saved
}

// changesBetween is the body that takes Lemonade from some options to others. It merges, and null removes an option.
func changesBetween(o, wanted modelserver.LoadOptions) map[string]json.RawMessage {
	changes := map[string]json.RawMessage{}
	addChange(changes, "ctx_size", o.ContextSize, wanted.ContextSize)
	addChange(changes, "llamacpp_args", o.Args, wanted.Args)
	addChange(changes, "llamacpp_backend", o.Backend, wanted.Backend)
	return changes
}

const null = "null"

func addChange[T int | string](changes map[string]json.RawMessage, key string, from, to T) {
	var unset T
	if to == from {
		return
	}
	changes[key], _ = json.Marshal(to)
	if to == unset {
		changes[key] = json.RawMessage(null)
	}
}

// TakeBackOptions returns each model's saved options to what they were without gaiad, and reports whether any differed.
func TakeBackOptions(ctx context.Context, paths home.Paths, dryRun bool) (changed bool, err error) {
	written, err := writtenFile.Load(paths)
	if err != nil || len(written.Models) == 0 {
		return false, err
	}
	var file map[string]map[string]json.RawMessage
	var saved map[string]modelserver.LoadOptions
	path := lemonade.SavedOptionsPath(paths)
	err = errors.Join(textfile.ReadJSON(path, &file), textfile.ReadJSON(path, &saved))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("cannot take gaiad's options back: %w", err)
	}
	server, stopped := lemonade.Own(paths)
	for _, key := range slices.Sorted(maps.Keys(saved)) {
		model := strings.TrimPrefix(key, "builtin.")
		changes := changesBetween(saved[key], written.Models[modelid.Key(model)].undo(saved[key]))
		if len(changes) == 0 || file[key] == nil {
			continue
		}
		changed = true
		maps.Copy(file[key], changes)
		maps.DeleteFunc(file[key], func(_ string, value json.RawMessage) bool { return string(value) == null })
		if len(file[key]) == 0 {
			delete(file, key)
		}
		if stopped == nil && !dryRun { // a running server would write its own copy over the file
			err = errors.Join(err, server.ChangeOptions(ctx, model, changes))
		}
	}
	if changed && stopped != nil && !dryRun {
		err = safefile.WriteJSON(path, file)
	}
	return changed, err
}
