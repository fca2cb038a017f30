package modelserver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gaiad/internal/filelock"
	"gaiad/internal/home"
	"gaiad/internal/safefile"
	"gaiad/internal/slot"
	"gaiad/internal/statefile"
	"gaiad/internal/textfile"
)

var writtenFile = statefile.File[writtenOptions]{Name: "gaiad-written-options.json", Format: 1}

// writtenOptions tell the options that gaiad saved in Lemonade from those that a user did.
type writtenOptions struct {
	Format int                  `json:"format"`
	Models map[string]overwrite `json:"models"` // by slot.Name
}

// overwrite is one model's options without gaiad's changes, and with them.
type overwrite struct {
	Before LoadOptions `json:"before"`
	After  LoadOptions `json:"after"`
}

// undo takes gaiad's changes out of the saved options. A value that someone has changed since is theirs, and stays.
func (o overwrite) undo(saved LoadOptions) LoadOptions {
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

// changesTo is the body that takes Lemonade from these options to others. It merges, and null removes an option.
func (o LoadOptions) changesTo(wanted LoadOptions) map[string]json.RawMessage {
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

// lockWritten keeps the daemon and a command from saving options at the same time.
func lockWritten(ctx context.Context, paths home.Paths) (release func(), err error) {
	if err := paths.MakeHost(); err != nil {
		return nil, err
	}
	lock, err := filelock.Wait(ctx, writtenFile.Path(paths)+".lock", 30*time.Second)
	if err != nil {
		return nil, err
	}
	return lock.Release, nil
}

// SavedOptionsPath is the file in which GAIA's own Lemonade keeps each model's options.
func SavedOptionsPath(paths home.Paths) string {
	return filepath.Join(paths.Lemonade, "config", "recipe_options.json")
}

// TakeBackOptions returns each model's saved options to what they were without gaiad, and reports whether any differed.
func TakeBackOptions(ctx context.Context, paths home.Paths, dryRun bool) (changed bool, err error) {
	written, err := writtenFile.Load(paths)
	if err != nil || len(written.Models) == 0 {
		return false, err
	}
	var file map[string]map[string]json.RawMessage
	var saved map[string]LoadOptions
	path := SavedOptionsPath(paths)
	err = errors.Join(textfile.ReadJSON(path, &file), textfile.ReadJSON(path, &saved))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("cannot take gaiad's options back: %w", err)
	}
	server, stopped := Own(paths)
	for _, key := range slices.Sorted(maps.Keys(saved)) {
		model := strings.TrimPrefix(key, "builtin.")
		changes := saved[key].changesTo(written.Models[slot.Name(model)].undo(saved[key]))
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
			err = errors.Join(err, server.postOptions(ctx, model, changes))
		}
	}
	if changed && stopped != nil && !dryRun {
		err = safefile.WriteJSON(path, file)
	}
	return changed, err
}
