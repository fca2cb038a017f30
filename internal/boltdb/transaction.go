package boltdb

import (
	"errors"
	"fmt"
	"log"
	"runtime/debug"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"
)

// ErrPanic means that a transaction panicked although the file is sound.
var ErrPanic = errors.New("this is a bug in gaiad")

// View runs read in a transaction. A panic in it is an error: damage if it is a Corruption
// or if a check of the file finds any, and ErrPanic otherwise.
func (db *DB) View(read func(*bolt.Tx) error) error {
	return db.recoverPanic(func() error {
		db.mu.RLock()
		defer db.mu.RUnlock()
		return db.transact(false, read)
	})
}

// Update is View for writing. It returns nil only if the commit is durable in the file at the store's path.
func (db *DB) Update(write func(*bolt.Tx) error) error {
	return db.recoverPanic(func() error {
		db.writeMu.Lock()
		defer db.writeMu.Unlock()
		if err := db.restoreIfUnlinkedLocked(); err != nil {
			return err
		}
		err := db.transact(true, func(tx *bolt.Tx) error {
			if err := write(tx); err != nil {
				return err
			}
			return db.commit(tx)
		})
		if err != nil {
			return err
		}
		if err := db.checkHeader(); err != nil {
			return err
		}
		return db.restoreIfUnlinkedLocked()
	})
}

func (db *DB) commit(tx *bolt.Tx) error {
	// bbolt would grow even the smallest file by 16 MiB, as the mapping is so large.
	db.bolt.AllocSize = int(min(tx.Size()/4, 16<<20))
	id := uint64(tx.ID())
	db.attempted.Store(id)
	if err := tx.Commit(); err != nil {
		return err
	}
	db.committed.Store(id)
	return nil
}

// Check reads every page and reports the first that is out of place. Writes go on meanwhile.
// It cannot see a changed byte within a key or a value.
func (db *DB) Check() error { return db.recoverPanic(db.check) }

func (db *DB) check() error {
	db.writeMu.Lock() // so that the header is that of the transaction, which protects its pages
	unlock := sync.OnceFunc(db.writeMu.Unlock)
	defer unlock()
	if err := db.restoreIfUnlinkedLocked(); err != nil {
		return err
	}
	db.mu.RLock()
	defer db.mu.RUnlock()
	return db.transact(false, func(*bolt.Tx) error {
		head, err := readHeader(db.file)
		unlock()
		if err == nil {
			err = checkPages(db.file, head)
		}
		return db.damage(err)
	})
}

func (db *DB) transact(writable bool, work func(*bolt.Tx) error) error {
	if db.poisoned.Load() {
		return db.damage(errOverwritten)
	}
	// Begin would panic on a bad header without releasing its locks.
	if err := db.checkHeader(); err != nil {
		return err
	}
	tx, err := db.begin(writable)
	if err != nil {
		return err
	}
	// Unlike bolt's own Update, this rolls back without reading the file again.
	defer func() { _ = tx.Rollback() }()
	defer db.releasePages(tx, time.Now())
	if db.id != "" && storeID(tx) != db.id {
		return db.damage(errOverwritten)
	}
	return work(tx)
}

const errOverwritten = Corruption("it was overwritten while in use")

// checkHeader requires the file to be at the transaction that this process left it at.
func (db *DB) checkHeader() error {
	least := db.committed.Load()
	head, err := readHeader(db.file)
	if err == nil && (head.transaction < least || head.transaction > db.attempted.Load()) {
		err = errOverwritten
	}
	return db.damage(err)
}

func (db *DB) begin(writable bool) (*bolt.Tx, error) {
	returned := false
	defer func() { db.poisoned.CompareAndSwap(false, !returned) }()
	tx, err := db.bolt.Begin(writable)
	returned = true
	return tx, err
}

// releasePages keeps resident memory from growing with the file, after a long read and now and then.
func (db *DB) releasePages(tx *bolt.Tx, began time.Time) {
	const every, long = 32, 5 * time.Millisecond
	count := db.transactions.Add(1)
	if count%every != 0 && time.Since(began) < long {
		return
	}
	if tx.DB() == nil { // committed, so the mapping could move
		var err error
		tx, err = db.begin(false)
		if err != nil {
			return
		}
		defer func() { _ = tx.Rollback() }()
	}
	ReleasePages(tx)
}

// recoverPanic turns a panic, or a fault in the mapped file, into an error. work must release its locks as it unwinds.
func (db *DB) recoverPanic(work func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = db.diagnose(cause)
		}
	}()
	return work()
}

// diagnose tells damage from a programming error. bbolt reports both by a panic.
func (db *DB) diagnose(cause any) error {
	if found, ok := cause.(Corruption); ok {
		return db.damage(found)
	}
	db.writeMu.Lock()
	defer db.writeMu.Unlock()
	head, err := readHeader(db.file)
	if err == nil {
		err = checkPages(db.file, head)
	}
	if _, corrupt := errors.AsType[Corruption](err); corrupt {
		return db.damage(err)
	}
	log.Printf("panic in a transaction on %s: %.200v\n%s", db.path, cause, debug.Stack())
	return fmt.Errorf("a transaction on %s failed (%.200v), and no damage was found: %w", db.path, cause, ErrPanic)
}

func (db *DB) damage(err error) error {
	if found, ok := errors.AsType[Corruption](err); ok {
		return &DamagedError{db.path, string(found)}
	}
	return err
}
