package store

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"gaiad/internal/boltdb"
	"gaiad/internal/testkit"
)

func TestADeletedStoreIsDamageUntilItIsRenamed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "schedules.db")
	s, err := Open(path)
	testkit.Check(t, err)
	testkit.Check(t, s.Save(Batch{States: map[string]State{"tea": {Options: Options{Agent: "email"}}}}))
	s.Close()
	testkit.Check(t, os.Remove(path))
	_, err = Open(path)
	_, damaged := errors.AsType[*boltdb.DamagedError](err)
	testkit.Equal(t, "damaged", damaged, true)
	_, err = boltdb.RenameDamaged(path)
	testkit.Check(t, err)
	_, err = Open(path)
	testkit.Check(t, err)
}
