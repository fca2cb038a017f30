// Package watched remembers what was worked out from a file, until that file changes.
package watched

import (
	"io/fs"
	"os"
	"sync"
	"time"

	"gaiad/internal/safefile"
)

// trustFor is how long a file is taken to be unchanged, which keeps the file system out of a burst of requests.
const trustFor = 100 * time.Millisecond

// Stamp tells whether a file has changed, without reading it.
type Stamp struct {
	path string
	was  fs.FileInfo // nil if there was no file

	mu      sync.Mutex // guards the rest
	checked time.Time
	changed bool
}

// NewStamp notes how a file is now.
func NewStamp(path string) *Stamp {
	info, _ := os.Stat(path)
	return &Stamp{path: path, was: info, checked: time.Now()}
}

// Outdated reports whether the file has changed since.
func (s *Stamp) Outdated() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed || time.Since(s.checked) < trustFor {
		return s.changed
	}
	is, _ := os.Stat(s.path)
	s.checked, s.changed = time.Now(), !safefile.Unchanged(s.was, is)
	return s.changed
}

// File is a file's content, which is read again when the file changes.
type File[T any] struct {
	Path string
	Load func(path string) (T, error)

	mu      sync.Mutex // guards the rest
	read    *Stamp
	content T
	err     error
}

// Get returns the content.
func (f *File[T]) Get() (T, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.read == nil || f.err != nil || f.read.Outdated() {
		f.read = NewStamp(f.Path)
		f.content, f.err = f.Load(f.Path)
	}
	return f.content, f.err
}

// Forget is for whoever has just written the file, so that the next Get cannot miss the change.
func (f *File[T]) Forget() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.read = nil
}
