package custody

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"gaiad/client"
	"gaiad/internal/boltdb"
	"gaiad/internal/fault"
)

const (
	maxImport = 16 << 30
	maxID     = 1 << 53 // the largest that every JSON reader keeps exact
)

// Import adds the rows of an export with their ids and times: all of them, or none.
// The limits on items and agents do not apply, so that whatever was exported can come back.
func (s *Store) Import(ctx context.Context, export io.Reader) (count client.Imported, err error) {
	if err := s.ready(); err != nil {
		return count, err
	}
	received, err := s.receive(export)
	if err != nil {
		return count, err
	}
	defer received.Close()
	s.maintenanceMu.Lock()
	defer s.maintenanceMu.Unlock()
	defer s.lockWrites()()
	draft, err := s.draft(func(draft *boltdb.DB) (err error) {
		err = s.copyTo(ctx, draft)
		if err == nil {
			count, err = load(ctx, draft, received)
		}
		return err
	})
	if err == nil {
		err = s.install(draft)
	}
	if err != nil {
		return client.Imported{}, s.toFault(err)
	}
	s.events.Info("custody.imported", "", "imported %d rows from an export, as the user asked", count.Added)
	return count, nil
}

func (s *Store) receive(export io.Reader) (io.ReadCloser, error) {
	received, err := s.spool(func(w io.Writer) error {
		size, err := io.Copy(w, io.LimitReader(export, maxImport+1))
		if size > maxImport {
			return fault.New(http.StatusRequestEntityTooLarge, "the export is over the limit of %d GiB", maxImport>>30).
				Fix("export one agent at a time")
		}
		return err
	})
	return received, s.toFault(err)
}

// load adds an export to a draft.
func load(ctx context.Context, draft *boltdb.DB, export io.Reader) (count client.Imported, err error) {
	in, err := newExportReader(export)
	if err != nil {
		return count, err
	}
	for done := false; !done && err == nil; {
		err = update(draft, func(t tables) (err error) {
			done, err = t.loadBatch(in, &count)
			if err != nil {
				return err
			}
			for name, value := range in.counters {
				t.raise(name, value)
			}
			return ctx.Err()
		})
	}
	return count, err
}

func (t tables) loadBatch(in *exportReader, count *client.Imported) (done bool, err error) {
	for size := int64(0); size < batchBytes; {
		r, err := in.next()
		if errors.Is(err, io.EOF) {
			return true, nil
		} else if err != nil {
			return false, err
		}
		size += writeCost(r)
		added, err := t.merge(r)
		switch {
		case errors.Is(err, errTaken):
			return false, fault.New(http.StatusConflict, "line %d: %s of %s differs from the one in the store", in.line, describe(r), r.Agent).
				Fix("nothing was changed; forget that row first, or replace the whole store with `gaiad custody restore FILE`")
		case err != nil:
			return false, in.errorf("%v", err)
		case added:
			count.Added++
		default:
			count.Present++
		}
	}
	return false, nil
}

// writeCost weighs a row for a batch. Each word of a chunk dirties a page of the index.
func writeCost(r row) int64 {
	if r.Kind == chunkRow {
		return 8 * sizeOf(r)
	}
	return sizeOf(r)
}

func describe(r row) string {
	if r.Kind == sessionRow {
		return fmt.Sprintf("session %.80q", r.Session)
	}
	return fmt.Sprintf("%s %d", r.Kind, r.ID)
}

var errTaken = errors.New("another row has its key")

// merge adds a row that the store lacks.
func (t tables) merge(r row) (added bool, err error) {
	present, found := t.row(rowKey(r))
	if r.Kind == sessionRow {
		present, found = t.session(r.Agent, r.Session)
	}
	switch {
	case found && !sameRow(present, r):
		return false, errTaken
	case found:
		return false, nil
	case r.Kind == messageRow:
		session, found := t.session(r.Agent, r.Session)
		if !found || session.Agent != r.Agent {
			return false, errors.New("the message comes before its session, or has none")
		}
		t.insertMessage(session, r)
		return true, nil
	case r.Kind == auditRow:
		if err := checkLink(t.usage(r.Agent), r); err != nil {
			return false, err
		}
	}
	t.insert(r)
	return true, nil
}

// sameRow allows for what can happen to a row after it is exported.
func sameRow(a, b row) bool {
	if a.Kind == sessionRow {
		a.ID = b.ID
	}
	if a.Forgotten || b.Forgotten {
		return redact(a) == redact(b)
	}
	return a == b
}

// checkRow refuses a row that the store could not have written.
func checkRow(r row) error {
	shape := row{Kind: r.Kind, Agent: r.Agent, ID: r.ID, Time: r.Time, Content: r.Content}
	switch r.Kind {
	case memoryRow:
		shape.Scope = r.Scope
	case sessionRow:
		shape.Session, shape.Content = r.Session, ""
	case messageRow:
		shape.Session, shape.Role = r.Session, r.Role
	case chunkRow:
		shape.Source = r.Source
	case auditRow:
		shape.ActionID, shape.Action, shape.Forgotten, shape.Digest, shape.Hash = r.ActionID, r.Action, r.Forgotten, r.Digest, r.Hash
	default:
		return fmt.Errorf("there is no kind %.40q", r.Kind)
	}
	switch {
	case !validAgent(r.Agent):
		return errors.New(`"agent" is missing or is not an agent's id`)
	case r.ID > maxID:
		return errors.New(`"id" is out of range`)
	case r != shape:
		return fmt.Errorf("it has a field that no %s row has", r.Kind)
	}
	return nil
}
