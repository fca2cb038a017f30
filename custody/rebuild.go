package custody

import (
	"context"
	"net/http"
	"slices"
	"sync"

	"gaiad/internal/fault"
)

// journal collects the changes that are committed while a draft is built from a snapshot. writeLock guards it.
type journal struct {
	reservedIDs map[string]uint64 // the counters of an import, so that new rows do not take its ids
	changes     []rowChange
}

type rowChange struct {
	row
	removed bool
}

func (t tables) record(change rowChange) {
	if t.journal == nil {
		return
	}
	if change.removed {
		change.Content = "" // only its key is needed
	}
	t.changes = append(t.changes, change)
}

// rebuildPlan says how a rebuilt store differs from the present one.
type rebuildPlan struct {
	keep        func(row) (row, bool) // sees the rows that are written meanwhile too
	add         func(*draft) error
	reservedIDs map[string]uint64
}

// rebuild replaces the store, all at once or not at all. Writes go on meanwhile: they are replayed
// on the draft, and wait only for the last of that. The caller holds the maintenance lock.
func (s *Store) rebuild(ctx context.Context, plan rebuildPlan) error {
	d, err := s.newDraft()
	if err != nil {
		return err
	}
	defer d.discard()
	defer s.closeJournal()
	err = s.viewAndOpenJournal(plan.reservedIDs, func(t tables) error { return d.copyRows(ctx, t, plan.keep) })
	if err == nil && plan.add != nil {
		err = plan.add(d)
	}
	if err == nil {
		err = d.buildIndex(ctx)
	}
	if err == nil {
		err = s.catchUp(ctx, d, plan.keep)
	}
	if err != nil {
		return err
	}
	defer s.lockWrites()()
	if err := d.replay(s.lifetime, s.journal.changes, plan.keep); err != nil {
		return err
	}
	inherited, err := s.metadata()
	if err != nil {
		return err
	}
	return s.install(d, inherited)
}

// viewAndOpenJournal is view, with every later change going to the journal.
func (s *Store) viewAndOpenJournal(reservedIDs map[string]uint64, read func(tables) error) error {
	unlock := sync.OnceFunc(s.lockWrites())
	defer unlock()
	s.journal = &journal{reservedIDs: reservedIDs}
	return s.view(func(t tables) error {
		unlock()
		return read(t)
	})
}

func (s *Store) closeJournal() {
	defer s.lockWrites()()
	s.journal = nil
}

// catchUp replays the journal until little is left, or until it is clear that writers keep pace.
func (s *Store) catchUp(ctx context.Context, d *draft, keep func(row) (row, bool)) error {
	const maxRounds, little = 8, 100
	for range maxRounds {
		unlock := s.lockWrites()
		changes := s.journal.changes
		s.journal.changes = nil
		unlock()
		if err := d.replay(ctx, changes, keep); err != nil || len(changes) < little {
			return err
		}
	}
	return nil
}

func (d *draft) replay(ctx context.Context, changes []rowChange, keep func(row) (row, bool)) error {
	for len(changes) > 0 {
		err := update(d.db, func(t tables) error {
			for size := int64(0); size < batchBytes && len(changes) > 0; changes = changes[1:] {
				size += batchCost(changes[0].row)
				if err := t.replay(changes[0], keep); err != nil {
					return err
				}
			}
			return ctx.Err()
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (t tables) replay(change rowChange, keep func(row) (row, bool)) error {
	if change.removed {
		t.removeIfPresent(change.row)
		return nil
	}
	r, kept := keep(change.row)
	if !kept {
		return nil
	}
	if _, err := t.merge(r); err != nil {
		return fault.New(http.StatusConflict, "%s of %s was written meanwhile, and conflicts with the export", describe(r), r.Agent).
			Fix("nothing was changed; stop that agent, or replace the whole store with `gaiad custody restore FILE`")
	}
	return nil
}

func (t tables) removeIfPresent(r row) {
	r, found := t.row(rowKey(r))
	if !found {
		return
	}
	if r.Kind == sessionRow { // an import may have added messages
		for _, message := range slices.Collect(t.scan(transcriptRange(r.Agent, r.Session))) {
			t.remove(message)
		}
	}
	t.remove(r)
}
