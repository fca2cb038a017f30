// Package custody keeps what must outlive an agent: its memory, transcripts, text chunks and audit trail.
package custody

import (
	"context"
	"errors"
	"net/http"
	"os"
	"sync"

	bolt "go.etcd.io/bbolt"

	"gaiad/internal/boltdb"
	"gaiad/internal/events"
	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/safefile"
)

const (
	format    = 1
	storeName = "gaiad-custody.db"
)

// Store is the custody of one home. It is safe for concurrent use, and opens its file at first use.
//
// The locks are taken in the order chores, pen, mu.
type Store struct {
	life   context.Context // ends long work
	paths  home.Paths
	path   string
	events *events.Journal

	chores sync.Mutex // held by whatever copies or replaces the store
	swept  sync.Once
	writer
	backups backupTimer

	mu      sync.RWMutex // guards the rest, and is read-locked during a transaction
	db      *boltdb.DB   // nil until first use, and after damage
	damage  error
	damaged os.FileInfo // the file as it was when the damage was found
	warning string      // why GAIA's database is not imported
	closed  bool
}

// New touches no file. When life ends, imports and other long work stop.
func New(life context.Context, paths home.Paths, journal *events.Journal) *Store {
	return &Store{
		life: life, paths: paths, path: paths.InHost(storeName), events: journal,
		writer: writer{pen: make(chan struct{}, 1)},
	}
}

// Close backs up what has changed, if that is quick, and closes the file.
func (s *Store) Close() {
	s.backUpAtClose()
	s.chores.Lock()
	defer s.chores.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.closeFile()
}

func (s *Store) closeFile() {
	if s.db != nil {
		_ = s.db.Close() // every commit is on disk already
		s.db = nil
	}
}

func (s *Store) view(read func(tables) error) error {
	return s.use(func(db *boltdb.DB) error { return view(db, read) })
}

func view(db *boltdb.DB, read func(tables) error) error {
	return db.View(func(tx *bolt.Tx) error { return read(tablesOf(tx)) })
}

func update(db *boltdb.DB, write func(tables) error) error {
	return db.Update(func(tx *bolt.Tx) error { return write(tablesOf(tx)) })
}

// use runs work on the open file, and takes the file out of service if work finds it damaged.
func (s *Store) use(work func(*boltdb.DB) error) error {
	s.mu.RLock()
	for s.db == nil {
		s.mu.RUnlock()
		if err := s.open(); err != nil {
			return s.explain(err)
		}
		s.mu.RLock()
	}
	db := s.db
	err := work(db)
	s.mu.RUnlock()
	if s.isDamage(err) {
		s.mu.Lock()
		if s.db == db {
			s.retire(err)
		}
		s.mu.Unlock()
	}
	return s.explain(err)
}

func (s *Store) ready() error { return s.use(func(*boltdb.DB) error { return nil }) }

func (s *Store) open() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch file, _ := os.Stat(s.path); {
	case s.db != nil:
		return nil
	case s.closed:
		return fault.Stopping()
	case s.damage != nil && file != nil && safefile.Unchanged(s.damaged, file):
		return s.damage
	}
	s.tidy()
	var err error
	if s.db, err = openFile(s.path); err == nil {
		err = s.adoptSQLite()
	}
	if s.isDamage(err) {
		s.retire(err)
	} else if err != nil {
		s.closeFile()
	}
	if err != nil {
		return err
	}
	s.damage = nil
	s.events.Info("custody.opened", "", "opened %s at its first use", s.path)
	s.backUpIfBehind()
	return nil
}

func openFile(path string) (*boltdb.DB, error) {
	return boltdb.Open(path, format, rowsBucket, indexBucket, totalsBucket)
}

// retire refuses all use of the file until someone replaces it, so that no write makes things worse.
func (s *Store) retire(damage error) {
	s.closeFile()
	s.damage = damage
	s.damaged, _ = os.Stat(s.path)
	s.events.Warn("custody.damaged", "", "%v", s.explain(damage))
}

func (s *Store) isDamage(err error) bool {
	damage, ok := errors.AsType[*boltdb.DamagedError](err)
	return ok && damage.Path == s.path
}

// explain gives a storage failure its status and its remedy.
func (s *Store) explain(err error) error {
	if _, worded := errors.AsType[*fault.Error](err); err == nil || worded {
		return err
	}
	_, newer := errors.AsType[*boltdb.NewerError](err)
	failure := fault.New(http.StatusServiceUnavailable, "custody is unavailable: %w", err)
	switch {
	case errors.Is(err, context.Canceled):
		return fault.Stopping()
	case newer:
		return failure.OfKind("custody_newer").Fix("install that gaiad again; the file has not been changed")
	case errors.Is(err, boltdb.ErrInUse):
		return failure.Fix("close the program that is using it")
	case !s.isDamage(err):
		return failure.Fix("check the free space and the permissions of %s", s.paths.Host)
	case len(s.Backups()) == 0:
		return failure.OfKind("custody_damaged").Fix("there is no backup, so run `gaiad custody restore FILE` " +
			"with an export, or move the file away to start empty")
	}
	return failure.OfKind("custody_damaged").Fix("run `gaiad custody restore` to go back to the latest backup")
}
