package custody

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"gaiad/internal/safefile"
)

// folderName holds the backups, the damaged stores that were replaced, and work in progress.
const (
	folderName    = "gaiad-custody"
	tempPrefix    = "tmp-"
	damagedPrefix = "damaged-"
)

func (s *Store) folderPath(name string) string { return filepath.Join(s.paths.Host, folderName, name) }

// filesWithPrefix lists the files in the folder whose names begin with prefix.
func (s *Store) filesWithPrefix(prefix string) []string {
	paths, _ := s.listFiles(prefix)
	return paths
}

// listFiles is filesWithPrefix for a caller that must not miss one.
func (s *Store) listFiles(prefix string) (paths []string, err error) {
	entries, err := os.ReadDir(s.folderPath(""))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) {
			paths = append(paths, s.folderPath(entry.Name()))
		}
	}
	return paths, err
}

// tempPath is a name for work in progress. It is in our own folder, where forget can find what a crash leaves.
func (s *Store) tempPath() (string, error) {
	s.removeStaleTempsOnce()
	if err := safefile.Mkdir(s.folderPath("")); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	return s.folderPath(tempPrefix + rand.Text()[:10]), nil
}

// removeStaleTempsOnce removes the work that an earlier daemon left unfinished, before this one begins any.
func (s *Store) removeStaleTempsOnce() { s.cleanupOnce.Do(func() { _ = s.removeStaleTemps() }) }

func (s *Store) removeStaleTemps() (err error) {
	for _, path := range s.filesWithPrefix(tempPrefix) {
		if _, inUse := s.spools.Load(path); !inUse {
			err = errors.Join(err, safefile.Remove(path))
		}
	}
	return err
}

// writeTemp returns the path of a new file that fill has written. The caller moves or removes it.
func (s *Store) writeTemp(fill func(io.Writer) error) (string, error) {
	path, err := s.tempPath()
	if err != nil {
		return "", err
	}
	file, err := safefile.Create(path)
	if err != nil {
		return "", err
	}
	err = fill(file)
	if err == nil {
		err = file.Sync()
	}
	err = errors.Join(err, file.Close())
	if err != nil {
		_ = os.Remove(path)
	}
	return path, err
}

// spool is a temporary file that is deleted when it is closed. It keeps a slow client from holding up the store.
type spool struct {
	*os.File
	inUse *sync.Map
}

func (s *Store) spool(fill func(io.Writer) error) (_ io.ReadCloser, err error) {
	path, err := s.tempPath()
	if err != nil {
		return nil, err
	}
	s.spools.Store(path, true)
	defer func() {
		if err != nil {
			_ = os.Remove(path)
			s.spools.Delete(path)
		}
	}()
	file, err := safefile.Create(path)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(fill(file), file.Close()); err != nil {
		return nil, err
	}
	file, err = safefile.Open(path)
	if err != nil {
		return nil, err
	}
	return spool{file, &s.spools}, nil
}

func (s spool) Close() error {
	defer s.inUse.Delete(s.Name())
	return errors.Join(s.File.Close(), safefile.Remove(s.Name()))
}
