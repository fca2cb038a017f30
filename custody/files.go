package custody

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"gaiad/internal/boltdb"
	"gaiad/internal/safefile"
)

// folderName holds the backups, the damaged stores that were replaced, and work in progress.
const (
	folderName    = "gaiad-custody"
	tempPrefix    = "tmp-"
	damagedPrefix = "damaged-"
)

// batchBytes bounds the memory of a transaction that is one of many.
const batchBytes = 1 << 20

func (s *Store) folderPath(name string) string { return filepath.Join(s.paths.Host, folderName, name) }

// filesWithPrefix lists the files in the folder whose names begin with prefix.
func (s *Store) filesWithPrefix(prefix string) (paths []string) {
	entries, _ := os.ReadDir(s.folderPath(""))
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) {
			paths = append(paths, s.folderPath(entry.Name()))
		}
	}
	return paths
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
		err = errors.Join(err, safefile.Remove(path))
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
type spool struct{ *os.File }

func (s *Store) spool(fill func(io.Writer) error) (io.ReadCloser, error) {
	path, err := s.writeTemp(fill)
	if err != nil {
		return nil, err
	}
	file, err := safefile.Open(path)
	if err != nil {
		_ = os.Remove(path)
		return nil, err
	}
	return spool{file}, nil
}

func (s spool) Close() error { return errors.Join(s.File.Close(), safefile.Remove(s.Name())) }

// draft returns the path of a new store that fill has written. The caller installs or removes it.
func (s *Store) draft(fill func(*boltdb.DB) error) (string, error) {
	path, err := s.tempPath()
	if err != nil {
		return "", err
	}
	db, err := openFile(path)
	if err != nil {
		return "", err
	}
	err = errors.Join(fill(db), db.Close())
	if err != nil {
		_ = os.Remove(path)
	}
	return path, err
}

// install puts a draft in the store's place. The caller holds the writes.
func (s *Store) install(draft string) error {
	s.mu.Lock()
	s.closeFile()
	s.damage = nil
	err := safefile.Rename(draft, s.path)
	s.mu.Unlock()
	if err != nil {
		_ = os.Remove(draft)
		return err
	}
	return s.ready()
}

// copyTo is copyStore from the store itself. The caller holds the writes.
func (s *Store) copyTo(ctx context.Context, draft *boltdb.DB) error {
	return s.use(func(db *boltdb.DB) error { return copyStore(ctx, db, draft) })
}

// copyStore copies the live entries alone, so that nothing that was deleted comes along.
func copyStore(ctx context.Context, from, to *boltdb.DB) (err error) {
	for i := range (tables{}).each() {
		for after, more := []byte(nil), true; more && err == nil; {
			var batch []entry
			err = view(from, func(t tables) error {
				batch, more = readBatch(t.each()[i], after)
				return ctx.Err()
			})
			if err != nil || len(batch) == 0 {
				break
			}
			after = batch[len(batch)-1].key
			err = update(to, func(t tables) error {
				t.each()[i].putAll(batch)
				return nil
			})
		}
	}
	return err
}

type entry struct{ key, value []byte }

func (t table) putAll(batch []entry) {
	for _, entry := range batch {
		t.put(entry.key, entry.value)
	}
}

func readBatch(from table, after []byte) (batch []entry, more bool) {
	size := 0
	for key, value := range from.scan(keyRange{after: after}) {
		if size >= batchBytes {
			return batch, true
		}
		batch = append(batch, entry{bytes.Clone(key), bytes.Clone(value)})
		size += len(key) + len(value) + rowOverhead
	}
	return batch, false
}
