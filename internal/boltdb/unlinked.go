package boltdb

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"gaiad/internal/safefile"
)

const replacedInfix = ".replaced-"

// StrayCopies lists the files that took the place of the store at path while it was open,
// and what a crash left of writing it back.
func StrayCopies(path string) (paths []string) {
	dir, name := filepath.Split(path)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		unfinished, _ := filepath.Match("."+name+".????????.tmp", entry.Name())
		if unfinished || strings.HasPrefix(entry.Name(), name+replacedInfix) {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}

// restoreIfUnlinkedLocked writes the open file back to its path if it has been deleted or replaced there.
// Its commits would otherwise vanish with the descriptor. The caller holds writeMu.
func (db *DB) restoreIfUnlinkedLocked() error {
	if !db.marked || db.closed || runtime.GOOS == "windows" { // Windows lets nobody delete or rename an open file
		return nil
	}
	opened, err := db.file.Stat()
	if err != nil {
		return err
	}
	atPath, err := os.Stat(db.path)
	what := "deleted while in use"
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	case err == nil && os.SameFile(opened, atPath):
		return nil
	case err == nil:
		renamed := db.path + replacedInfix + time.Now().UTC().Format("20060102T150405.000000Z")
		if err := safefile.Rename(db.path, renamed); err != nil {
			return fmt.Errorf("%s was replaced while in use: %w", db.path, err)
		}
		what = "replaced while in use, by the file that is now " + renamed
	}
	if err := db.writeBack(opened.Size()); err != nil {
		return fmt.Errorf("%s was %s: %w", db.path, what, err)
	}
	db.Warn("%s was %s; it has been written back, and nothing is lost", db.path, what)
	return nil
}

func (db *DB) writeBack(size int64) error {
	err := safefile.WriteFrom(db.path, func(w io.Writer) error {
		_, err := io.Copy(w, io.NewSectionReader(db.file, 0, size))
		return err
	})
	if err != nil {
		return err
	}
	restored, err := open(db.path, false)
	if err != nil {
		return err
	}
	db.mu.Lock()
	defer db.mu.Unlock()
	_ = db.bolt.Close()
	db.bolt, db.file = restored.bolt, restored.file
	db.saveMarker(false)
	return nil
}
