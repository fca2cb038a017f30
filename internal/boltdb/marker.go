package boltdb

import (
	"errors"
	"fmt"
	"path/filepath"

	"gaiad/internal/home"
	"gaiad/internal/safefile"
	"gaiad/internal/statefile"
)

const markerSuffix = ".marker"

// marker is a small file beside a store, written when the store is opened and closed.
// Without it, a store that was deleted or rolled back would pass for a sound one.
type marker struct {
	Format      int    `json:"format"`
	ID          string `json:"id"`
	Transaction uint64 `json:"transaction"` // the store has reached at least this one
	Closed      bool   `json:"closed"`      // and no later one
}

func markerFile(path string) (statefile.File[marker], home.Paths) {
	return statefile.File[marker]{Name: filepath.Base(path) + markerSuffix, Format: 1}, home.Paths{Host: filepath.Dir(path)}
}

// saveMarker may fail, as on a full disk: the earlier marker is still a true lower bound.
func (db *DB) saveMarker(closed bool) {
	file, paths := markerFile(db.path)
	_ = file.Save(paths, marker{file.Format, db.id, db.committed.Load(), closed})
}

// checkMarker reports a file that is not the one that was last used, or has lost commits.
func (db *DB) checkMarker() error {
	file, paths := markerFile(db.path)
	last, err := file.Load(paths)
	if err != nil && !errors.Is(err, statefile.ErrDamaged) {
		return err
	}
	head, err := readHeader(db.file)
	if err != nil {
		return db.damage(err)
	}
	unsure := head.newerMayBeCorrupt && (!last.Closed || head.transaction != last.Transaction)
	var reason string
	switch {
	case last.Format == 0:
		if unsure {
			db.Warn("%s has a corrupt header, so its last write may be missing", db.path)
		}
		return nil
	case unsure:
		reason = "a header is corrupt, so its last write may be missing"
	case head.transaction < last.Transaction:
		reason = "it is older than when it was last used, so writes are missing"
	case last.ID != db.id:
		reason = "another store has taken its place"
	default:
		return nil
	}
	return &DamagedError{db.path, fmt.Sprintf("%s (to use it as it is, delete %s and run `gaiad restart`)", reason, db.path+markerSuffix)}
}

// Exists reports whether there is a store at path, or was one that has gone missing.
func Exists(path string) bool { return safefile.MayExist(path) || safefile.MayExist(path+markerSuffix) }

// RenameDamaged lets the next Open start empty. It returns the file's new path, or "" if the file is missing.
func RenameDamaged(path string) (renamed string, err error) {
	if safefile.MayExist(path) {
		renamed, err = safefile.RenameDamaged(path)
	}
	if err != nil {
		return "", err
	}
	return renamed, safefile.Remove(path + markerSuffix)
}
