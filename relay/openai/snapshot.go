package openai

import (
	"io/fs"
	"os"
	"sync"
	"time"

	"gaiad/internal/safefile"
)

// trustFor is how long a file is taken to be unchanged, which keeps the file system out of a burst of requests.
const trustFor = 100 * time.Millisecond

// snapshot tells whether something that was worked out from a file still holds, without reading the file.
type snapshot struct {
	path string
	was  fs.FileInfo // nil if there was no file

	mu      sync.Mutex // guards the rest
	checked time.Time
	changed bool
}

func takeSnapshot(path string) *snapshot {
	info, _ := os.Stat(path)
	return &snapshot{path: path, was: info, checked: time.Now()}
}

func (s *snapshot) outdated() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed || time.Since(s.checked) < trustFor {
		return s.changed
	}
	is, _ := os.Stat(s.path)
	s.checked, s.changed = time.Now(), !safefile.Unchanged(s.was, is)
	return s.changed
}

// watched is a file's content, which is read again when the file changes.
type watched[T any] struct {
	path string
	load func() (T, error)

	mu      sync.Mutex // guards the rest
	read    *snapshot
	content T
	err     error
}

func (w *watched[T]) get() (T, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.read == nil || w.err != nil || w.read.outdated() {
		w.read = takeSnapshot(w.path)
		w.content, w.err = w.load()
	}
	return w.content, w.err
}
