package boltdb

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	bolt "go.etcd.io/bbolt"

	"gaiad/internal/safefile"
	"gaiad/internal/statefile"
	"gaiad/internal/testkit"
)

var rows = []byte("rows")

// filled returns an open file that has branch, overflow, inline and free pages.
func filled(t testing.TB, format int) (*DB, string) {
	path := filepath.Join(t.TempDir(), "test.db")
	db, err := Open(path, format, "rows")
	testkit.Check(t, err)
	t.Cleanup(func() { _ = db.Close() })
	for range 2 {
		testkit.Check(t, db.Update(fill))
	}
	return db, path
}

func fill(tx *bolt.Tx) error {
	err := tx.Bucket(rows).Put([]byte("large"), make([]byte, 9000))
	for i := range 200 {
		err = errors.Join(err, tx.Bucket(rows).Put(fmt.Appendf(nil, "%04d", i), make([]byte, 50)))
	}
	return err
}

func wantDamaged(t *testing.T, err error, path string) {
	t.Helper()
	if damage, ok := errors.AsType[*DamagedError](err); !ok || damage.Path != path {
		t.Fatalf("got %v, want damage in %s", err, path)
	}
}

func TestANewFileIsPrivateAndKeepsItsRows(t *testing.T) {
	db, path := filled(t, 1)
	testkit.Check(t, db.Check())
	private, err := safefile.IsPrivate(path)
	testkit.Check(t, err)
	testkit.Equal(t, "private", private, true)
	if _, err := Open(path, 1); !errors.Is(err, ErrInUse) {
		t.Fatalf("a second Open gave %v", err)
	}
	testkit.Check(t, db.Close())
	db, err = Open(path, 2)
	testkit.Check(t, err)
	defer db.Close()
	testkit.Check(t, db.View(func(tx *bolt.Tx) error {
		ReleasePages(tx)
		testkit.Equal(t, "rows", tx.Bucket(rows).Stats().KeyN, 201)
		return nil
	}))
}

func TestANewerFileIsRefusedAndUnchanged(t *testing.T) {
	db, path := filled(t, 2)
	testkit.Check(t, db.Close())
	before := testkit.ReadFile(t, path)
	_, err := Open(path, 1)
	if !errors.Is(err, statefile.ErrNewer) {
		t.Fatalf("got %v", err)
	}
	testkit.Equal(t, "unchanged", testkit.ReadFile(t, path) == before, true)
}

func TestADamagedFileIsRefusedAndUnchanged(t *testing.T) {
	db, path := filled(t, 1)
	head, err := readHeader(db.file)
	testkit.Check(t, err)
	var branch uint64
	testkit.Check(t, db.View(func(tx *bolt.Tx) error { branch = uint64(tx.Bucket(rows).Root()); return nil }))
	testkit.Check(t, db.Close())
	whole := []byte(testkit.ReadFile(t, path))
	with := func(page, offset uint64, patch []byte) []byte {
		content := bytes.Clone(whole)
		copy(content[page*head.pageSize+offset:], patch)
		return content
	}
	for name, content := range map[string][]byte{
		"empty":            nil,
		"text":             []byte("not a database"),
		"one page":         whole[:head.pageSize],
		"truncated":        whole[:(head.pages-1)*head.pageSize],
		"zeroed root":      with(head.root, 0, make([]byte, 64)),
		"a loop":           with(branch, pageHeader+8, native.AppendUint64(nil, branch)),
		"endless overflow": with(branch, 12, []byte{255, 255, 255, 255}),
		"endless freelist": with(head.freelist, 10, []byte{255, 255, 0, 0, 0, 0, 1, 1, 1, 1, 1, 0, 0, 0}),
		"lost rows":        with(branch, 10, native.AppendUint16(nil, 1)),
	} {
		t.Run(name, func(t *testing.T) {
			testkit.WriteFile(t, path, string(content))
			_, err := Open(path, 1)
			wantDamaged(t, err, path)
			testkit.Equal(t, "unchanged", testkit.ReadFile(t, path) == string(content), true)
		})
	}
}

func TestTruncationWhileOpenIsAnError(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows does not let a mapped file be truncated")
	}
	db, path := filled(t, 1)
	wantDamaged(t, db.Update(func(tx *bolt.Tx) error {
		testkit.Check(t, os.Truncate(path, 0))
		return fill(tx)
	}), path)
	wantDamaged(t, db.View(func(*bolt.Tx) error { return nil }), path)
	testkit.Check(t, db.Close())
}

func TestAFailedUpdateChangesNothing(t *testing.T) {
	db, path := filled(t, 1)
	wantDamaged(t, db.Update(func(tx *bolt.Tx) error {
		_ = tx.DeleteBucket(rows)
		panic(Corruption("a bad checksum"))
	}), path)
	refusal := errors.New("refused")
	testkit.Equal(t, "the error", db.Update(func(tx *bolt.Tx) error { _ = tx.DeleteBucket(rows); return refusal }), refusal)
	testkit.Check(t, db.Update(fill))
	testkit.Check(t, db.Check())
}

// FuzzOpen overwrites part of a file. Whatever comes of that, it must not be a crash or a hang.
func FuzzOpen(f *testing.F) {
	db, path := filled(f, 1)
	testkit.Check(f, db.Close())
	whole := testkit.ReadFile(f, path)
	for page := range uint(24) {
		f.Add(page*4096+page, []byte{255, 3})
	}
	f.Fuzz(func(t *testing.T, offset uint, patch []byte) {
		content := []byte(whole)
		copy(content[offset%uint(len(content)):], patch)
		db, err := Open(testkit.WriteFile(t, path, string(content)), 1)
		if err == nil {
			err = db.Update(fill)
			testkit.Check(t, db.Close())
		}
		if errors.Is(err, ErrInUse) {
			t.Fatal("an earlier failure kept the lock")
		}
	})
}
