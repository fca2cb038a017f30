// Package boltdb opens bbolt files so that a damaged, missing, busy or newer one is an error,
// never a crash, a hang or a silent loss.
//
// A DB is open until Close or Install, and starts no goroutine. writeMu admits one writer, and is taken
// before mu. mu guards the bbolt handle, which changes only when a deleted file is written back: a reader
// holds mu, and a writer needs only writeMu.
package boltdb

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"math"
	"os"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"gaiad/internal/safefile"
	"gaiad/internal/statefile"
)

const lockTimeout = time.Second

// The format and the id are kept in a bucket that no user of this package may take for itself.
var formatBucket, formatKey, idKey = []byte("format"), []byte("version"), []byte("id")

// ErrInUse means that another process has the file open.
var ErrInUse = errors.New("another process has it open")

// DamagedError means that a file is missing, truncated, corrupt or has lost commits. The file is left as it is.
type DamagedError struct{ Path, Reason string }

func (e *DamagedError) Error() string { return e.Path + " is damaged: " + e.Reason }

// DB is an open file. It is safe for concurrent use.
type DB struct {
	// Warn reports a fault that was repaired or tolerated. It writes to the log unless it is set before first use.
	Warn func(format string, args ...any)

	path   string
	id     string // random; empty in a file from before there were ids
	marked bool   // it is the writable store at its final path, and so has a marker

	writeMu sync.Mutex
	closed  bool

	mu   sync.RWMutex
	bolt *bolt.DB
	file *os.File // bolt's own

	committed, attempted atomic.Uint64 // the header's transaction lies between these
	poisoned             atomic.Bool   // bolt panicked while it held its locks
	transactions         atomic.Uint64
}

// Open opens path for writing. If there never was such a file it makes an owner-only one, with the
// given format and top-level buckets, in a folder that must exist. It reads the whole file once.
func Open(path string, format int, buckets ...string) (*DB, error) {
	checked, err := OpenReadOnly(path, format) // opening to write can itself change a file
	if errors.Is(err, fs.ErrNotExist) {
		return createAt(path, format, buckets)
	}
	if err != nil {
		return nil, err
	}
	if err := checked.Close(); err != nil {
		return nil, err
	}
	return openMarked(path, checked.id)
}

// OpenReadOnly is Open for a file that exists and must not change. A writer elsewhere makes it ErrInUse.
func OpenReadOnly(path string, format int) (*DB, error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) && safefile.MayExist(path+markerSuffix) {
		return nil, &DamagedError{path, "it is missing"}
	}
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() == 0 {
		return nil, &DamagedError{path, "it is empty, or not a file"} // Create never leaves an empty one
	}
	db, err := open(path, true)
	if err != nil {
		return nil, err
	}
	err = db.Check()
	if err == nil {
		err = db.View(func(tx *bolt.Tx) error { return db.readFormat(tx, format) })
	}
	if err == nil {
		err = db.checkMarker()
	}
	if err != nil {
		_ = db.Close()
		return nil, err
	}
	return db, nil
}

// Create makes a temporary store at a path that is free. The caller installs it, or closes and removes it.
func Create(path string, format int, buckets ...string) (*DB, error) {
	file, err := safefile.Create(path)
	if err != nil {
		return nil, err
	}
	_ = file.Close()
	db, err := open(path, false)
	if err != nil {
		_ = os.Remove(path)
		return nil, err
	}
	id := rand.Text()
	err = db.Update(func(tx *bolt.Tx) error {
		for _, name := range append([]string{string(formatBucket)}, buckets...) {
			if _, err := tx.CreateBucket([]byte(name)); err != nil {
				return err
			}
		}
		bucket := tx.Bucket(formatBucket)
		return errors.Join(bucket.Put(formatKey, []byte(strconv.Itoa(format))), bucket.Put(idKey, []byte(id)))
	})
	if err != nil {
		_ = db.Close()
		_ = os.Remove(path)
		return nil, err
	}
	db.id = id
	return db, nil
}

// Install closes a store that Create made, moves it over the closed store at path, if any, and opens it there.
func (db *DB) Install(path string) (*DB, error) {
	if err := db.Close(); err != nil {
		return nil, err
	}
	// The old marker goes first: after a crash it would not match the new file.
	if err := safefile.Remove(path + markerSuffix); err != nil {
		return nil, err
	}
	if err := safefile.Rename(db.path, path); err != nil {
		return nil, err
	}
	return openMarked(path, db.id)
}

// createAt builds the file under another name, so that a crash cannot leave half of one.
func createAt(path string, format int, buckets []string) (*DB, error) {
	temp := path + ".new"
	_ = safefile.Remove(temp)
	defer os.Remove(temp)
	db, err := Create(temp, format, buckets...)
	if err != nil {
		return nil, err
	}
	return db.Install(path)
}

func openMarked(path, id string) (*DB, error) {
	db, err := open(path, false)
	if err != nil {
		return nil, err
	}
	db.id, db.marked = id, true
	db.saveMarker(false)
	return db, nil
}

// open maps a writable file with room to grow. To enlarge the mapping, bbolt makes a writer wait
// for every reader, and new readers for that writer. Windows would extend the file to the mapping's size.
func open(path string, readOnly bool) (*DB, error) {
	const headroom = 4 << 30
	info, err := os.Stat(path)
	if err != nil || readOnly || runtime.GOOS == "windows" || math.MaxInt < headroom {
		return openMapped(path, readOnly, 0)
	}
	db, err := openMapped(path, false, int(info.Size()+headroom))
	if errors.Is(err, syscall.ENOMEM) { // under ulimit -v
		return openMapped(path, false, 0)
	}
	return db, err
}

func openMapped(path string, readOnly bool, mapSize int) (*DB, error) {
	db := &DB{path: path, Warn: log.Printf}
	options := &bolt.Options{
		Timeout: lockTimeout, ReadOnly: readOnly, NoStatistics: true, FreelistType: bolt.FreelistMapType, InitialMmapSize: mapSize,
	}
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
	head, err := readHeader(db.file)
	if err != nil {
		_ = db.bolt.Close()
		return nil, db.damage(err)
	}
	db.committed.Store(head.transaction)
	db.attempted.Store(head.transaction)
	return db, nil
}

func (db *DB) readFormat(tx *bolt.Tx, supported int) error {
	found := 0
	if bucket := tx.Bucket(formatBucket); bucket != nil {
		found, _ = strconv.Atoi(string(bucket.Get(formatKey)))
	}
	if found < 1 {
		return &DamagedError{db.path, "it has no format version"}
	}
	db.id = storeID(tx)
	return statefile.CheckFormat(db.path, found, supported)
}

func storeID(tx *bolt.Tx) string {
	if bucket := tx.Bucket(formatBucket); bucket != nil {
		return string(bucket.Get(idKey))
	}
	return ""
}

// Close waits for the transactions that are open.
func (db *DB) Close() (err error) {
	db.writeMu.Lock()
	defer db.writeMu.Unlock()
	if db.closed {
		return nil
	}
	defer func() { db.closed = true }()
	if db.poisoned.Load() {
		return db.file.Close()
	}
	if db.marked {
		err = db.restoreIfUnlinkedLocked()
		db.saveMarker(true)
	}
	return errors.Join(err, db.bolt.Close())
}
