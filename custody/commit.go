package custody

import (
	"context"
	"errors"
	"runtime"
	"sync"

	"golang.org/x/sync/semaphore"

	"gaiad/internal/boltdb"
	"gaiad/internal/fault"
)

// writer groups commits without a timer: whoever gets writeLock commits every change that is
// waiting. A lone writer gets it at once, and those who arrive during a commit share the next.
type writer struct {
	writeLock    *semaphore.Weighted
	lastWasGroup bool     // the last commit had several changes; guarded by writeLock
	journal      *journal // likewise; nil unless the store is being rebuilt

	queueMu sync.Mutex
	queue   []*change
}

// A change that refuses, with a fault.Error, does so before it alters anything.
// Any other error fails the whole group.
type change struct {
	apply func(tables) error
	err   error
	done  func()
}

var errAllRefused = errors.New("there is nothing to commit")

// write returns once apply's changes are on disk.
func (s *Store) write(apply func(tables) error) error {
	queued, done := context.WithCancel(context.Background())
	defer done()
	own := &change{apply: apply, done: done}
	s.queueMu.Lock()
	s.queue = append(s.queue, own)
	s.queueMu.Unlock()
	// Acquire fails once another writer has committed this change.
	if err := s.writeLock.Acquire(queued, 1); err == nil {
		s.commitQueue()
		s.writeLock.Release(1)
	}
	return own.err
}

// writeAlone is write in a transaction of its own, for a change that is large or may be cancelled halfway.
func (s *Store) writeAlone(ctx context.Context, apply func(tables) error) error {
	if err := s.writeLock.Acquire(ctx, 1); err != nil {
		return s.toFault(err)
	}
	defer s.writeLock.Release(1)
	return s.commit(func(t tables) error {
		if err := apply(t); err != nil {
			return err
		}
		return t.flushIndex(ctx)
	})
}

// commit needs writeLock.
func (s *Store) commit(apply func(tables) error) error {
	var changes []rowChange
	err := s.use(func(db *boltdb.DB) error {
		return update(db, func(t tables) error {
			t.journal = s.journal
			err := apply(t)
			changes = t.changes
			return err
		})
	})
	if err != nil {
		return err
	}
	if s.journal != nil {
		s.journal.changes = append(s.journal.changes, changes...)
	}
	s.backUpSoon()
	return nil
}

// lockWrites makes writers wait until release is called. Reads go on.
func (w *writer) lockWrites() (release func()) {
	_ = w.writeLock.Acquire(context.Background(), 1)
	return func() { w.writeLock.Release(1) }
}

func (s *Store) commitQueue() {
	if s.lastWasGroup {
		runtime.Gosched() // those whom the last commit released may be about to write again
	}
	s.queueMu.Lock()
	group := s.queue
	s.queue = nil
	s.queueMu.Unlock()
	s.lastWasGroup = len(group) > 1
	if len(group) == 0 {
		return
	}
	err := s.commit(func(t tables) error { return applyAll(t, group) })
	for _, member := range group {
		if err != nil && !errors.Is(err, errAllRefused) {
			member.err = err
		}
		member.done()
	}
}

func applyAll(t tables, group []*change) error {
	outcome := errAllRefused
	for _, member := range group {
		member.err = member.apply(t)
		if member.err == nil {
			outcome = nil
		} else if _, refused := errors.AsType[*fault.Error](member.err); !refused {
			return member.err
		}
	}
	return outcome
}
