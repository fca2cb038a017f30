// Package boltdb opens bbolt files so that a damaged, busy or newer one is an error, never a crash or a hang.
package boltdb

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"
	"strconv"
	"sync/atomic"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"gaiad/internal/safefile"
	"gaiad/internal/statefile"
)

const lockTimeout = time.Second

// The format is kept in a bucket that no user of this package may take for itself.
var formatBucket, formatKey = []byte("format"), []byte("version")

// ErrInUse means that another process has the file open.
var ErrInUse = errors.New("another process has it open")

// DamagedError means that a file is truncated or corrupt. The file is left as it is.
type DamagedError struct{ Path, Reason string }

func (e *DamagedError) Error() string { return e.Path + " is damaged: " + e.Reason }

// DB is an open file. It is safe for concurrent use.
type DB struct {
	path string
	bolt *bolt.DB
	file *os.File // bolt's own

	poisoned     atomic.Bool // bolt panicked while it held its locks
	transactions atomic.Uint64
}

// Open opens path for writing. If there is no such file it makes an owner-only one, with the
// given format and top-level buckets, in a folder that must exist. It reads the whole file once.
func Open(path string, format int, buckets ...string) (*DB, error) {
	db, err := OpenReadOnly(path, format) // opening to write can itself change a file
	if errors.Is(err, fs.ErrNotExist) {
		err = create(path, format, buckets)
	} else if err == nil {
		err = db.Close()
	}
	if err != nil {
		return nil, err
	}
	return open(path, false)
}

// OpenReadOnly is Open for a file that exists and must not change. A writer elsewhere makes it ErrInUse.
func OpenReadOnly(path string, format int) (*DB, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() == 0 {
		return nil, &DamagedError{path, "it is empty, or not a file"} // create never leaves an empty one
	}
	db, err := open(path, true)
	if err != nil {
		return nil, err
	}
	err = db.Check()
	if err == nil {
		err = db.View(func(tx *bolt.Tx) error { return db.checkFormat(tx, format) })
	}
	if err != nil {
		_ = db.Close()
		return nil, err
	}
	return db, nil
}

func open(path string, readOnly bool) (*DB, error) {
	db := &DB{path: path}
	options := &bolt.Options{Timeout: lockTimeout, ReadOnly: readOnly, NoStatistics: true, FreelistType: bolt.FreelistMapType}
	options.OpenFile = func(name string, flag int, mode os.FileMode) (_ *os.File, err error) {
		db.file, err = os.OpenFile(name, flag&^os.O_CREATE, mode)
		if err == nil && readOnly {
			_, err = readHeader(db.file)
			err = db.damage(err)
		}
		return db.file, err
	}
	err := db.recoverPanic(func() (err error) {
		db.bolt, err = bolt.Open(path, 0o600, options)
		return err
	})
	if errors.Is(err, bolterrors.ErrTimeout) {
		err = fmt.Errorf("cannot open %s: %w", path, ErrInUse)
	}
	if err != nil {
		_ = db.file.Close() // after a panic, this frees the lock
		return nil, err
	}
	return db, nil
}

// create builds the file under another name, so that a crash cannot leave half of one.
func create(path string, format int, buckets []string) error {
	temp := path + ".new"
	_ = safefile.Remove(temp)
	defer os.Remove(temp)
	file, err := safefile.Create(temp)
	if err != nil {
		return err
	}
	_ = file.Close()
	db, err := open(temp, false)
	if err != nil {
		return err
	}
	err = db.bolt.Update(func(tx *bolt.Tx) error {
		for _, name := range append([]string{string(formatBucket)}, buckets...) {
			if _, err := tx.CreateBucket([]byte(name)); err != nil {
				return err
			}
		}
		return tx.Bucket(formatBucket).Put(formatKey, []byte(strconv.Itoa(format)))
	})
	if err := errors.Join(err, db.Close()); err != nil {
		return err
	}
	return safefile.Rename(temp, path)
}

func (db *DB) checkFormat(tx *bolt.Tx, supported int) error {
	found := 0
	if bucket := tx.Bucket(formatBucket); bucket != nil {
		found, _ = strconv.Atoi(string(bucket.Get(formatKey)))
	}
	if found < 1 {
		return &DamagedError{db.path, "it has no format version"}
	}
	return statefile.CheckFormat(db.path, found, supported)
}

// View runs read in a transaction. A panic in it counts as damage, which is how bbolt reports that.
func (db *DB) View(read func(*bolt.Tx) error) error { return db.transact(false, read) }

// Update is View for writing. It commits durably, unless write fails.
func (db *DB) Update(write func(*bolt.Tx) error) error {
	return db.transact(true, func(tx *bolt.Tx) error {
		if err := write(tx); err != nil {
			return err
		}
		return tx.Commit()
	})
}

// Check reads every page and reports the first that is out of place. Writers wait for it.
// It cannot see a changed byte within a key or a value.
func (db *DB) Check() error {
	return db.transact(!db.bolt.IsReadOnly(), func(*bolt.Tx) error { return db.damage(checkPages(db.file)) })
}

// Close waits for the transactions that are open.
func (db *DB) Close() error {
	if db.poisoned.Load() {
		return db.file.Close()
	}
	return db.bolt.Close()
}

func (db *DB) transact(writable bool, work func(*bolt.Tx) error) error {
	if db.poisoned.Load() {
		return &DamagedError{db.path, "it was overwritten while in use"}
	}
	// Begin would panic on a bad header without releasing its locks.
	if _, err := readHeader(db.file); err != nil {
		return db.damage(err)
	}
	return db.recoverPanic(func() error {
		tx, err := db.begin(writable)
		if err != nil {
			return err
		}
		// Unlike bolt's own Update, this rolls back without reading the file again.
		defer func() { _ = tx.Rollback() }()
		defer db.releasePages(tx, time.Now())
		return work(tx)
	})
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
	if db.transactions.Add(1)%every != 0 && (tx.Writable() || time.Since(began) < long) {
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

// recoverPanic turns a panic, or a fault in the mapped file, into an error.
func (db *DB) recoverPanic(work func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = &DamagedError{db.path, fmt.Sprintf("%.200v", cause)}
		}
	}()
	return work()
}

func (db *DB) damage(err error) error {
	if found, ok := errors.AsType[corruption](err); ok {
		return &DamagedError{db.path, string(found)}
	}
	return err
}
