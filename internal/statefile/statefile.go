// Package statefile keeps gaiad's own JSON files in the host dir. Each has a "format" number, and a
// file from a newer gaiad is neither read nor replaced.
package statefile

import (
	"errors"
	"fmt"
	"io/fs"

	"gaiad/internal/home"
	"gaiad/internal/safefile"
	"gaiad/internal/textfile"
)

// The reasons for which a file that exists is not loaded.
var (
	ErrNewer   = errors.New("it was written by a newer gaiad")
	ErrDamaged = errors.New("it is damaged")
)

// File describes one file, whose content is a T with a "format" field.
type File[T any] struct {
	Name   string
	Format int // the one that this release writes, and the newest that it reads
}

// Path is where the file is in a home.
func (f File[T]) Path(paths home.Paths) string { return paths.InHost(f.Name) }

// Exists tells a missing file from one whose content is the zero value.
func (f File[T]) Exists(paths home.Paths) bool { return safefile.MayExist(f.Path(paths)) }

// Load returns the content, which is the zero value if there is no file.
func (f File[T]) Load(paths home.Paths) (T, error) {
	content, _, err := f.Find(paths)
	return content, err
}

// Find is Load, and also reports whether there was a file that could be read.
func (f File[T]) Find(paths home.Paths) (content T, found bool, err error) {
	var none T
	path := f.Path(paths)
	text, err := f.read(path)
	if err == nil {
		err = textfile.ParseJSON(path, text, &content)
	}
	_, malformed := errors.AsType[*textfile.SyntaxError](err)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return none, false, nil
	case malformed:
		return none, false, damaged{err}
	case err != nil:
		return none, false, err
	}
	return content, true, nil
}

// read looks at the format first, since a newer file need not fit T.
func (f File[T]) read(path string) ([]byte, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	var header struct {
		Format int `json:"format"`
	}
	if err := textfile.ParseJSON(path, text, &header); err != nil {
		return nil, err
	}
	return text, CheckFormat(path, header.Format, f.Format)
}

// CheckFormat refuses a format above the newest that this release reads. It serves every kind of store.
func CheckFormat(path string, found, newest int) error {
	if found > newest {
		return fmt.Errorf("%s has format %d, and this gaiad reads up to %d: %w", path, found, newest, ErrNewer)
	}
	return nil
}

// Recover is Load for a file that can be begun again. It renames a damaged one to .damaged, and says so in its error.
func (f File[T]) Recover(paths home.Paths) (T, error) {
	content, err := f.Load(paths)
	if !errors.Is(err, ErrDamaged) {
		return content, err
	}
	renamed, renameErr := safefile.RenameDamaged(f.Path(paths))
	if renameErr != nil {
		return content, fmt.Errorf("%s, and cannot be renamed: %w", err.Error(), renameErr)
	}
	return content, fmt.Errorf("%w; it has been renamed to %s", err, renamed)
}

// Save replaces the file atomically, unless a newer gaiad wrote it.
func (f File[T]) Save(paths home.Paths, content T) error {
	if _, err := f.read(f.Path(paths)); errors.Is(err, ErrNewer) {
		return err
	}
	return safefile.WriteJSON(f.Path(paths), content)
}

// WriteBack is for a file whose content a daemon keeps in memory. If the file has been deleted or damaged, it saves
// content again, keeps the other file as .damaged, and returns a sentence that says so. A valid file is a person's to edit.
func (f File[T]) WriteBack(paths home.Paths, content T) (report string, err error) {
	_, found, err := f.Find(paths)
	if found || (err != nil && !errors.Is(err, ErrDamaged)) {
		return "", err
	}
	what := "deleted while in use"
	if f.Exists(paths) {
		renamed, err := safefile.RenameDamaged(f.Path(paths))
		if err != nil {
			return "", err
		}
		what = "damaged while in use, into what is now " + renamed
	}
	if err := f.Save(paths, content); err != nil {
		return "", err
	}
	return fmt.Sprintf("%s was %s; it has been written back", f.Path(paths), what), nil
}

// damaged keeps the syntax error's own words.
type damaged struct{ error }

func (d damaged) Is(target error) bool { return target == ErrDamaged }
func (d damaged) Unwrap() error        { return d.error }
