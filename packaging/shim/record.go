package shim

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"gaiad/internal/filelock"
	"gaiad/internal/home"
	"gaiad/internal/safefile"
	"gaiad/internal/textfile"
)

const (
	recordName   = "gaiad-shims.json"
	recordFormat = 1
	lockLimit    = 30 * time.Second
)

// record lists the shims that a home has installed, so that they can be found without running Python.
type record struct {
	Format int     `json:"format"`
	Shims  []entry `json:"shims"`
}

type entry struct {
	Python string `json:"python"`
	File   string `json:"file"`
}

var errDamaged = errors.New("the list of shims is damaged")

func readRecord(paths home.Paths) ([]entry, error) {
	path := paths.InHost(recordName)
	var found record
	err := textfile.ReadJSON(path, &found)
	_, malformed := errors.AsType[*textfile.SyntaxError](err)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case found.Format > recordFormat:
		return nil, fmt.Errorf("%s has format %d, which needs a newer gaiad", path, found.Format)
	case malformed:
		return nil, fmt.Errorf("%w: %w; delete it, or run `gaiad shim install` to start a new one", errDamaged, err)
	}
	// Whatever the list says, no file of another name is ever deleted.
	return slices.DeleteFunc(found.Shims, func(e entry) bool { return filepath.Base(e.File) != fileName }), err
}

// updateRecord replaces the list, under a lock. A damaged list is set aside, and an empty one is not kept.
func updateRecord(paths home.Paths, change func([]entry) []entry) error {
	path := paths.InHost(recordName)
	if err := paths.MakeHost(); err != nil {
		return err
	}
	lock, err := filelock.Wait(context.Background(), path+".lock", lockLimit)
	if err != nil {
		return err
	}
	defer lock.Release()
	entries, err := readRecord(paths)
	if errors.Is(err, errDamaged) {
		_, err = safefile.SetAside(path)
	}
	if err != nil {
		return err
	}
	if entries = change(entries); len(entries) == 0 {
		return safefile.Remove(path)
	}
	return safefile.WriteJSON(path, record{recordFormat, entries})
}

// without drops the entries for some files.
func without(entries []entry, files ...string) []entry {
	return slices.DeleteFunc(entries, func(e entry) bool { return slices.Contains(files, e.File) })
}
