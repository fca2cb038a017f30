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
