package shim

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"time"

	"gaiad/internal/fault"
	"gaiad/internal/filelock"
	"gaiad/internal/home"
	"gaiad/internal/safefile"
	"gaiad/internal/statefile"
)

const lockLimit = 30 * time.Second

var recordFile = statefile.File[record]{Name: "gaiad-shims.json", Format: 1}

// record lists the shims that a home has installed, so that they can be found without running Python.
type record struct {
	Format int     `json:"format"`
	Shims  []entry `json:"shims"`
}

type entry struct {
	Python string `json:"python"`
	File   string `json:"file"`
}

func readRecord(paths home.Paths) ([]entry, error) {
	found, err := recordFile.Load(paths)
	if errors.Is(err, statefile.ErrDamaged) {
		return nil, fault.Errorf("the list of shims is damaged: %w", err).Fix("delete it, or run `gaiad shim install` to start a new one")
	}
	// Whatever the list says, no file of another name is ever deleted.
	return slices.DeleteFunc(found.Shims, func(e entry) bool { return filepath.Base(e.File) != fileName }), err
}

// updateRecord replaces the list, under a lock. A damaged list is renamed to .damaged, and an empty one is not kept.
func updateRecord(paths home.Paths, change func([]entry) []entry) error {
	path := recordFile.Path(paths)
	if err := paths.MakeHost(); err != nil {
		return err
	}
	lock, err := filelock.Wait(context.Background(), path+".lock", lockLimit)
	if err != nil {
		return err
	}
	defer lock.Release()
	entries, err := readRecord(paths)
	if errors.Is(err, statefile.ErrDamaged) {
		_, err = safefile.RenameDamaged(path)
	}
	if err != nil {
		return err
	}
	entries = change(entries)
	if len(entries) == 0 {
		return safefile.Remove(path)
	}
	return recordFile.Save(paths, record{recordFile.Format, entries})
}

// without drops the entries for some files.
func without(entries []entry, files ...string) []entry {
	return slices.DeleteFunc(entries, func(e entry) bool { return slices.Contains(files, e.File) })
}
