package custody

import (
	"context"
	"os"

	"gaiad/internal/boltdb"
	"gaiad/internal/fault"
)

// draft is a new store in a temporary file. It has no freed page that ever held a row of the old one.
type draft struct {
	path  string
	db    *boltdb.DB
	index sorter
}

// newDraft needs the maintenance lock, and a call of discard.
func (s *Store) newDraft() (*draft, error) {
	path, err := s.tempPath()
	if err != nil {
		return nil, err
	}
	db, err := boltdb.Create(path, format, buckets...)
	if err != nil {
		return nil, err
	}
	return &draft{path: path, db: db, index: sorter{path: path + "-index"}}, nil
}

// discard removes whatever has not been installed.
func (d *draft) discard() {
	_ = d.db.Close()
	_ = os.Remove(d.path)
	d.index.remove()
}

// load runs a transaction that only inserts rows. They are not searchable until buildIndex.
func (d *draft) load(insert func(tables) error) error {
	return update(d.db, func(t tables) error {
		t.bulk = true
		if err := insert(t); err != nil {
			return err
		}
		return d.index.addRun(t.takePendingIndex())
	})
}

func (d *draft) buildIndex(ctx context.Context) error {
	defer d.index.remove()
	return d.index.merge(func(batch []entry) error {
		return update(d.db, func(t tables) error { return t.writeIndex(ctx, batch) })
	})
}

// copyRows loads what keep makes of each row of a store.
func (d *draft) copyRows(ctx context.Context, from tables, keep func(row) (row, bool)) error {
	var batch []row
	var size int64
	flush := func() error {
		rows := batch
		batch, size = batch[:0], 0
		return d.load(func(t tables) error { return forEach(ctx, rows, t.insert) })
	}
	err := from.walk(ctx, "", func(r row) error {
		r, kept := keep(r)
		if kept {
			batch = append(batch, r)
			size += batchCost(r)
		}
		if size < batchBytes {
			return nil
		}
		return flush()
	})
	if err != nil {
		return err
	}
	return flush()
}

// metadata is what a store knows beside its rows.
type metadata struct {
	counters          map[string]uint64
	sqliteFingerprint string
}

func (s *Store) metadata() (m metadata, err error) {
	err = s.view(func(t tables) error {
		m = metadata{t.counters(), string(t.totals.get(key("", fingerprintTag)))}
		return nil
	})
	return m, err
}

// install adds inherited to a draft and puts that in the store's place. The caller holds writeLock.
func (s *Store) install(d *draft, inherited metadata) error {
	err := update(d.db, func(t tables) error {
		t.raiseAll(inherited.counters)
		if inherited.sqliteFingerprint != "" {
			t.totals.put(key("", fingerprintTag), []byte(inherited.sqliteFingerprint))
		}
		return nil
	})
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return fault.Stopping()
	}
	s.closeFile()
	s.damage = nil
	return s.openWith(func() (*boltdb.DB, error) { return d.db.Install(s.path) })
}
