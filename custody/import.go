package custody

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"gaiad/client"
	"gaiad/internal/fault"
)

const (
	maxImport = 16 << 30
	maxID     = 1 << 53 // the largest that every JSON reader keeps exact
)

// Import adds the rows of an export with their ids and times: all of them, or none.
// The limits on items and agents do not apply, so that whatever was exported can come back.
// An export that has a Size method, and is too large, is refused unread.
func (s *Store) Import(ctx context.Context, export io.Reader) (count client.Imported, err error) {
	if err := s.ready(); err != nil {
		return count, err
	}
	received, err := s.receive(ctx, export)
	if err != nil {
		return count, err
	}
	defer received.Close()
	in, err := newExportReader(received)
	if err != nil {
		return count, s.toFault(err)
	}
	unlock, err := s.lockMaintenance(ctx)
	if err != nil {
		return count, err
	}
	defer unlock()
	err = s.rebuild(ctx, rebuildPlan{
		keep: func(r row) (row, bool) { return r, true },
		add: func(d *draft) (err error) {
			count, err = d.loadExport(ctx, in)
			return err
		},
		reservedIDs: in.counters,
	})
	if err != nil {
		return client.Imported{}, s.toFault(err)
	}
	s.events.Info("custody.imported", "", "imported %d rows from an export, as the user asked", count.Added)
	return count, nil
}

// receive spools an export, and refuses it as soon as it passes a limit.
func (s *Store) receive(ctx context.Context, export io.Reader) (io.ReadCloser, error) {
	tooLarge := fault.New(http.StatusRequestEntityTooLarge, "the export is over the limit of %d GiB", maxImport>>30).
		Fix("export one agent at a time")
	if sized, ok := export.(interface{ Size() int64 }); ok && sized.Size() > maxImport {
		return nil, tooLarge
	}
	received, err := s.spool(func(w io.Writer) error {
		size, err := io.Copy(w, io.LimitReader(contextReader{ctx, limitLines(export)}, maxImport+1))
		if size > maxImport {
			return tooLarge
		}
		return err
	})
	return received, s.toFault(err)
}

type contextReader struct {
	ctx  context.Context
	from io.Reader
}

func (r contextReader) Read(buffer []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.from.Read(buffer)
}

func (d *draft) loadExport(ctx context.Context, in *exportReader) (count client.Imported, err error) {
	for done := false; !done; {
		err := d.load(func(t tables) (err error) {
			done, err = t.loadBatch(in, &count)
			return cmp.Or(err, ctx.Err())
		})
		if err != nil {
			return count, err
		}
	}
	return count, update(d.db, func(t tables) error {
		t.raiseAll(in.counters)
		return nil
	})
}

func (t tables) loadBatch(in *exportReader, count *client.Imported) (done bool, err error) {
	for size := int64(0); size < batchBytes; {
		r, err := in.next()
		if errors.Is(err, io.EOF) {
			return true, nil
		} else if err != nil {
			return false, err
		}
		size += batchCost(r)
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
