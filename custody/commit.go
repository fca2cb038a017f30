package custody

import (
	"errors"
	"runtime"
	"sync"

	"gaiad/internal/boltdb"
	"gaiad/internal/fault"
)

// writer groups commits without a timer: whoever gets the pen commits every change that is
// waiting. A lone writer gets it at once, and those who arrive during a commit share the next.
type writer struct {
	pen     chan struct{} // full while someone is writing
	crowded bool          // the last commit had company; guarded by the pen

	queueMu sync.Mutex
	queue   []*change
}

// A change that refuses, with a fault.Error, does so before it alters anything.
// Any other error fails the whole group.
type change struct {
	apply func(tables) error
	err   error
	done  chan struct{}
}

var errAllRefused = errors.New("there is nothing to commit")

// write returns once apply's changes are on disk.
func (s *Store) write(apply func(tables) error) error {
	mine := &change{apply: apply, done: make(chan struct{})}
	s.queueMu.Lock()
	s.queue = append(s.queue, mine)
	s.queueMu.Unlock()
	select {
	case <-mine.done:
	case s.pen <- struct{}{}:
		s.commitQueue() // mine is in it, or was in an earlier one
		<-s.pen
	}
	return mine.err
}

// holdWrites makes writers wait until release is called. Reads go on.
func (w *writer) holdWrites() (release func()) {
	w.pen <- struct{}{}
	return func() { <-w.pen }
}

func (s *Store) commitQueue() {
	if s.crowded {
		runtime.Gosched() // those whom the last commit released may be about to write again
	}
	s.queueMu.Lock()
	group := s.queue
	s.queue = nil
	s.queueMu.Unlock()
	if s.crowded = len(group) > 1; len(group) == 0 {
		return
	}
	err := s.use(func(db *boltdb.DB) error {
		err := update(db, func(t tables) error { return applyAll(t, group) })
		if err == nil {
			s.backUpSoon()
		} else if errors.Is(err, errAllRefused) {
			return nil
		}
		return err
	})
	for _, member := range group {
		if err != nil {
			member.err = err
		}
		close(member.done)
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
