// Package safefile writes files that only their owner can read and that a crash cannot tear.
package safefile

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Write replaces path with data. A reader sees the old content or the new, never a mixture.
func Write(path string, data []byte) error {
	return WriteFrom(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// WriteJSON is Write for the indented JSON form of value.
func WriteJSON(path string, value any) error {
	return WriteFrom(path, func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "  ")
		return encoder.Encode(value)
	})
}

// WriteFrom is Write for content that fill streams. If fill fails, path is left as it was.
// The folder must exist, so that a late write cannot bring back a deleted home.
func WriteFrom(path string, fill func(io.Writer) error) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target // keep the link of someone who manages their dotfiles
	}
	dir, name := filepath.Split(path)
	temp := filepath.Join(dir, "."+name+"."+rand.Text()[:8]+".tmp")
	file, err := Create(temp)
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	err = fill(file)
	if err == nil {
		err = file.Sync()
	}
	err = errors.Join(err, file.Close())
	if err == nil {
		err = Rename(temp, path)
	}
	if err != nil {
		_ = os.Remove(temp)
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}

// Rename moves a file or folder durably, replacing a file that is already there.
func Rename(from, to string) error {
	if err := whileShared(func() error { return os.Rename(from, to) }); err != nil {
		return err
	}
	syncDir(filepath.Dir(to))
	return nil
}

// Remove deletes a file. One that is already gone is no error.
func Remove(path string) error {
	err := whileShared(func() error { return os.Remove(path) })
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Open opens a file for reading, waiting out a writer that is just replacing it.
func Open(path string) (file *os.File, err error) {
	err = whileShared(func() error {
		file, err = os.Open(path)
		return err
	})
	return file, err
}

// Unchanged reports whether two looks at a path saw the same file with the same size and time, or both saw none.
func Unchanged(was, is fs.FileInfo) bool {
	if was == nil || is == nil {
		return was == is
	}
	return os.SameFile(was, is) && was.Size() == is.Size() && was.ModTime().Equal(is.ModTime())
}

// RenameDamaged moves a damaged record out of the way and returns where it is kept.
func RenameDamaged(path string) (string, error) {
	kept := path + ".damaged"
	if err := os.RemoveAll(kept); err != nil {
		return "", err
	}
	return kept, Rename(path, kept)
}

// Exists reports whether anything is at path, even a link that leads nowhere.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// MayExist is Exists for a caller that must not take a path that it cannot examine for a missing one.
func MayExist(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// IsFolder follows links.
func IsFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// Size is 0 for a file that cannot be found.
func Size(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Size()
}
