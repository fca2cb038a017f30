// Package custody keeps what must outlive an agent: its memory, transcripts, text chunks and audit trail.
//
// A Store is unopened until its first use, then open, and finally closed. When a check finds damage it
// closes the file and refuses all use until the file is replaced. Work runs on the caller's goroutine,
// except for the automatic backup, which a timer starts, and an export that has no room for a temporary
// file. The locks, in the order in which they are taken: maintenanceLock admits one operation that copies
// or replaces the whole store; writeLock admits one committer, and guards the journal of a rebuild;
// mu guards the open file, and is read-locked for the length of a transaction.
package custody

import (
	"context"
	"errors"
	"net/http"
	"os"
	"sync"

	bolt "go.etcd.io/bbolt"
	"golang.org/x/sync/semaphore"

	"gaiad/internal/boltdb"
	"gaiad/internal/events"
	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/safefile"
	"gaiad/internal/statefile"
)

const (
	format    = 1
	storeName = "gaiad-custody.db"
)

// Store is the custody of one home. It is safe for concurrent use, and opens its file at first use.
type Store struct {
	lifetime context.Context // ends long work
	paths    home.Paths
	path     string
	events   *events.Journal

	maintenanceLock *semaphore.Weighted
	spools          sync.Map // the paths of the temporary files that are in use without that lock
	cleanupOnce     sync.Once
	writer
	backups backupTimer

	mu      sync.RWMutex // guards the rest, and is read-locked during a transaction
	db      *boltdb.DB   // nil until first use, and after damage
	damage  error
	damaged os.FileInfo // the file as it was when the damage was found
	warning string      // why GAIA's database is not imported
	closed  bool
}

// New touches no file. When lifetime ends, imports and other long work stop.
func New(lifetime context.Context, paths home.Paths, journal *events.Journal) *Store {
	return &Store{
		lifetime: lifetime, paths: paths, path: paths.InHost(storeName), events: journal,
		maintenanceLock: semaphore.NewWeighted(1),
		writer:          writer{writeLock: semaphore.NewWeighted(1)},
	}
}

// Close backs up what has changed, if that is quick, and closes the file.
func (s *Store) Close() {
	s.backUpAtClose()
	_ = s.maintenanceLock.Acquire(context.Background(), 1)
	defer s.maintenanceLock.Release(1)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.closeFile()
}

// lockMaintenance waits for other work on the whole store.
func (s *Store) lockMaintenance(ctx context.Context) (unlock func(), err error) {
	if err := s.maintenanceLock.Acquire(ctx, 1); err != nil {
		return nil, s.toFault(err)
	}
	return func() { s.maintenanceLock.Release(1) }, nil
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
	return db.Update(func(tx *bolt.Tx) error {
		t := tablesOf(tx)
		if err := write(t); err != nil {
			return err
		}
		return t.flushIndex(context.Background())
	})
}

// use runs work on the open file, and takes the file out of service if work finds it damaged.
func (s *Store) use(work func(*boltdb.DB) error) error {
	s.mu.RLock()
	for s.db == nil {
		s.mu.RUnlock()
		if err := s.open(); err != nil {
			return s.toFault(err)
		}
		s.mu.RLock()
	}
	db := s.db
	err := work(db)
	s.mu.RUnlock()
	if s.isDamage(err) {
		s.mu.Lock()
		if s.db == db {
			s.markDamaged(err)
		}
		s.mu.Unlock()
	}
	return s.toFault(err)
}

func (s *Store) ready() error { return s.use(func(*boltdb.DB) error { return nil }) }

func (s *Store) open() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	file, _ := os.Stat(s.path)
	switch {
	case s.db != nil:
		return nil
	case s.closed:
		return fault.Stopping()
	case s.damage != nil && safefile.Unchanged(s.damaged, file):
		return s.damage
	}
	s.removeStaleTempsOnce()
	err := s.openWith(func() (*boltdb.DB, error) {
		if err := s.checkNotMissing(); err != nil {
			return nil, err
		}
		return boltdb.Open(s.path, format, buckets...)
	})
	if err == nil {
		s.events.Info("custody.opened", "", "opened %s at its first use", s.path)
	}
	return err
}

// openWith puts a file into service. The caller holds mu.
func (s *Store) openWith(open func() (*boltdb.DB, error)) (err error) {
	s.db, err = open()
	if err == nil {
		s.db.Warn = func(format string, args ...any) { s.events.Warn("custody.file_restored", "", format, args...) }
		err = s.importSQLiteIfChanged()
	}
	if s.isDamage(err) {
		s.markDamaged(err)
	} else if err != nil {
		s.closeFile()
	}
	if err != nil {
		return err
	}
	s.damage = nil
	s.backUpIfBehind()
	return nil
}

// everUsed reports whether there is a store, or evidence that there was one.
func (s *Store) everUsed() bool { return boltdb.Exists(s.path) || len(s.Backups()) > 0 }

// checkNotMissing keeps an empty store from taking a lost one's place, and then rotating its backups away.
func (s *Store) checkNotMissing() error {
	if !boltdb.Exists(s.path) && len(s.Backups()) > 0 {
		return &boltdb.DamagedError{Path: s.path, Reason: "it is missing"}
	}
	return nil
}

// markDamaged refuses all use of the file until someone replaces it, so that no write makes things worse.
func (s *Store) markDamaged(damage error) {
	s.closeFile()
	s.damage = damage
	s.damaged, _ = os.Stat(s.path)
	s.events.Warn("custody.damaged", "", "%v", s.toFault(damage))
}

func (s *Store) isDamage(err error) bool {
	damage, ok := errors.AsType[*boltdb.DamagedError](err)
	return ok && damage.Path == s.path
}

// toFault gives a storage failure its status and its remedy.
func (s *Store) toFault(err error) error {
	if _, isFault := errors.AsType[*fault.Error](err); err == nil || isFault {
		return err
	}
	failure := fault.New(http.StatusServiceUnavailable, "custody is unavailable: %w", err)
	switch {
	case errors.Is(err, context.Canceled):
		return fault.Stopping()
	case errors.Is(err, boltdb.ErrPanic):
		return fault.New(http.StatusInternalServerError, "%w", err).Fix("report it, with the file that `gaiad diagnostics` writes")
	case errors.Is(err, statefile.ErrNewer):
		return failure.OfKind("custody_newer").Fix("install that gaiad again; the file has not been changed")
	case errors.Is(err, boltdb.ErrInUse):
		return failure.Fix("close the program that is using it")
	case !s.isDamage(err):
		return failure.Fix("check the free space and the permissions of %s", s.paths.Host)
	case len(s.Backups()) == 0:
		return failure.OfKind("custody_damaged").Fix("there is no backup, so run `gaiad custody restore FILE` " +
			"with an export, or `gaiad custody forget --all` to start empty")
	}
	return failure.OfKind("custody_damaged").Fix("run `gaiad custody restore` to go back to the latest backup")
}
