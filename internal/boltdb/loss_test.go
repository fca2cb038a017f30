package boltdb

import (
	"errors"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	bolt "go.etcd.io/bbolt"

	"gaiad/internal/testkit"
)

func put(db *DB, key string) error {
	return db.Update(func(tx *bolt.Tx) error { return tx.Bucket(rows).Put([]byte(key), []byte("value")) })
}

func captureLog(t *testing.T) *testkit.Buffer {
	var logged testkit.Buffer
	log.SetOutput(&logged)
	t.Cleanup(func() { log.SetOutput(os.Stderr) })
	return &logged
}

func wantKeys(t *testing.T, path string, keys ...string) {
	t.Helper()
	db, err := OpenReadOnly(path, 1)
	testkit.Check(t, err)
	defer db.Close()
	testkit.Check(t, db.View(func(tx *bolt.Tx) error {
		for _, key := range keys {
			testkit.Equal(t, key, string(tx.Bucket(rows).Get([]byte(key))), "value")
		}
		return nil
	}))
}

func openError(path string) error {
	db, err := Open(path, 1, "rows")
	if err == nil {
		_ = db.Close()
	}
	return err
}

// otherStore is the content of an unrelated file with as many commits as filled and put make.
func otherStore(t *testing.T) string {
	db, path := filled(t, 1)
	testkit.Check(t, errors.Join(put(db, "other"), db.Close()))
	return testkit.ReadFile(t, path)
}

// flipHeaderBit changes one of the two headers of a file that filled and put have written.
func flipHeaderBit(t *testing.T, path string, newer bool, offset int) {
	content := []byte(testkit.ReadFile(t, path))
	const transactionField = pageHeader + 48
	second := os.Getpagesize()
	secondIsNewer := native.Uint64(content[second+transactionField:]) > native.Uint64(content[transactionField:])
	if secondIsNewer == newer {
		offset += second
	}
	content[offset] ^= 2
	testkit.Check(t, os.WriteFile(path, content, 0o600))
}

func TestFileChangedWhileOpen(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows does not let an open file be deleted or replaced")
	}
	replace := func(path string) error { return os.Rename(testkit.WriteFile(t, path+".other", "another file"), path) }
	for name, change := range map[string]func(string) error{"deleted": os.Remove, "replaced": replace} {
		for when, finish := range map[string]func(*DB, func()) error{
			"before a write": func(db *DB, change func()) error { change(); return put(db, "after") },
			"before Close":   func(db *DB, change func()) error { defer change(); return put(db, "after") },
			"during a write": func(db *DB, change func()) error {
				return db.Update(func(tx *bolt.Tx) error { change(); return tx.Bucket(rows).Put([]byte("after"), []byte("value")) })
			},
		} {
			t.Run(name+" "+when+", it is written back", func(t *testing.T) {
				logged := captureLog(t)
				db, path := filled(t, 1)
				testkit.Check(t, put(db, "before"))
				testkit.Check(t, finish(db, func() { testkit.Check(t, change(path)) }))
				testkit.Check(t, db.Close())
				wantKeys(t, path, "before", "after")
				testkit.Contains(t, logged.String(), path, name)
				if kept, _ := filepath.Glob(path + ".replaced-*"); name == "replaced" {
					testkit.Equal(t, "the other file", testkit.ReadFile(t, kept[0]), "another file")
				}
			})
		}
	}
	t.Run("a check writes it back too", func(t *testing.T) {
		captureLog(t)
		db, path := filled(t, 1)
		testkit.Check(t, errors.Join(os.Remove(path), db.Check()))
		testkit.Equal(t, "the file is there", testkit.Exists(path), true)
	})
	t.Run("with its folder gone, a write fails", func(t *testing.T) {
		db, path := filled(t, 1)
		testkit.Check(t, os.RemoveAll(filepath.Dir(path)))
		testkit.ErrorContains(t, put(db, "after"), path, "deleted")
	})
	for name, overwrite := range map[string]func(path, older string){
		"an older copy": func(path, older string) { testkit.WriteFile(t, path, older) },
		"another store": func(path, _ string) { testkit.WriteFile(t, path, otherStore(t)) },
		"a flipped bit": func(path, _ string) { flipHeaderBit(t, path, true, pageHeader+16) },
	} {
		t.Run("overwritten by "+name+", it is damaged, also at the next Open", func(t *testing.T) {
			db, path := filled(t, 1)
			older := testkit.ReadFile(t, path)
			testkit.Check(t, put(db, "before"))
			overwrite(path, older)
			wantDamaged(t, db.View(func(*bolt.Tx) error { return nil }), path)
			wantDamaged(t, put(db, "after"), path)
			testkit.Check(t, db.Close())
			wantDamaged(t, openError(path), path)
		})
	}
}

func TestFileChangedWhileClosed(t *testing.T) {
	for name, change := range map[string]func(path, older string){
		"deleted":                     func(path, _ string) { testkit.Check(t, os.Remove(path)) },
		"an older copy":               func(path, older string) { testkit.WriteFile(t, path, older) },
		"another store":               func(path, _ string) { testkit.WriteFile(t, path, otherStore(t)) },
		"a bit of the newer header":   func(path, _ string) { flipHeaderBit(t, path, true, pageHeader+16) },
		"a bit of its transaction id": func(path, _ string) { flipHeaderBit(t, path, true, pageHeader+48) },
	} {
		t.Run(name+" is damage until the marker is deleted", func(t *testing.T) {
			captureLog(t)
			db, path := filled(t, 1)
			older := testkit.ReadFile(t, path)
			testkit.Check(t, errors.Join(put(db, "last"), db.Close()))
			change(path, older)
			wantDamaged(t, openError(path), path)
			wantDamaged(t, openError(path), path)
			testkit.Check(t, os.Remove(path+".marker"))
			testkit.Check(t, openError(path))
		})
	}
	t.Run("a bit of the newer header is damage after a kill too", func(t *testing.T) {
		db, path := filled(t, 1)
		testkit.Check(t, errors.Join(put(db, "last"), db.bolt.Close()))
		flipHeaderBit(t, path, true, pageHeader+16)
		wantDamaged(t, openError(path), path)
	})
	t.Run("a bit of the older header loses nothing", func(t *testing.T) {
		db, path := filled(t, 1)
		testkit.Check(t, errors.Join(put(db, "last"), db.Close()))
		flipHeaderBit(t, path, false, pageHeader+48)
		wantKeys(t, path, "last")
	})
	t.Run("a marker of format 1 is read", func(t *testing.T) {
		db, path := filled(t, 1)
		testkit.Check(t, db.Close())
		testkit.WriteFile(t, path+".marker", `{"format":1,"id":"","transaction":99,"closed":true}`)
		wantDamaged(t, openError(path), path)
	})
}

func TestAPanicInATransactionIsLoggedAndIsNotDamage(t *testing.T) {
	logged := captureLog(t)
	db, _ := filled(t, 1)
	for _, transact := range []func(func(*bolt.Tx) error) error{db.View, db.Update} {
		err := transact(func(tx *bolt.Tx) error { return tx.Bucket([]byte("absent")).Put(rows, rows) })
		testkit.ErrorContains(t, err, "bug in gaiad", "nil pointer")
		_, damaged := errors.AsType[*DamagedError](err)
		testkit.Equal(t, "damaged", damaged, false)
	}
	testkit.Contains(t, logged.String(), "loss_test.go")
	testkit.Check(t, put(db, "after"))
}
