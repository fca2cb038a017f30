package custody

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"os"

	"gaiad/client"
	"gaiad/internal/boltdb"
	"gaiad/internal/fault"
	"gaiad/internal/safefile"
)

// sieve decides the fate of rows that it is shown in key order.
type sieve struct {
	matches     func(row) bool
	wholeChains bool               // it matches all of an agent's audit entries or none
	sessions    map[[2]string]bool // those that are going, by agent and id
}

func newSieve(request client.ForgetRequest) (*sieve, error) {
	filter := request.RowFilter
	if (filter == client.RowFilter{}) != request.All {
		return nil, invalid("say what to forget").Fix(`give either a filter or "all"`)
	}
	matches, err := matcher(filter)
	broad := filter == client.RowFilter{Agent: filter.Agent, Kind: filter.Kind}
	return &sieve{matches: matches, wholeChains: broad, sessions: map[[2]string]bool{}}, err
}

// sift reports whether a row must go, and what, if anything, takes its place.
func (s *sieve) sift(r row) (goes bool, stub *row) {
	session := [2]string{r.Agent, r.Session}
	switch {
	case r.Kind == client.MessageRow && s.sessions[session]:
		return true, nil
	case !s.matches(r):
		return false, nil
	case r.Kind == client.SessionRow:
		s.sessions[session] = true
	case r.Kind == client.AuditRow && !s.wholeChains:
		blank := withoutText(r)
		return !r.Forgotten, &blank
	}
	return true, nil
}

// Forget removes rows from the store and its backups, and leaves their text in no file of ours.
// It rewrites the store even if no row matches, as freed pages still hold what agents have deleted.
func (s *Store) Forget(ctx context.Context, request client.ForgetRequest) (client.Forgotten, error) {
	report := client.Forgotten{Unreadable: []string{}}
	if _, err := newSieve(request); err != nil {
		return report, err
	}
	s.chores.Lock()
	defer s.chores.Unlock()
	if !request.DryRun {
		defer s.holdWrites()()
	}
	if original := s.paths.InHost(sqliteName); exists(original) {
		report.Original = original
	}
	// The store goes last, so that after a crash the rows are still in sight and the user tries again.
	err := s.ready()
	if err == nil {
		err = s.forgetInCopies(ctx, request, &report)
	}
	if err == nil {
		report.Rows, err = s.forgetInStore(ctx, request)
	}
	if err == nil && !request.DryRun {
		s.events.Info("custody.forgot", "", "forgot %d rows, and %d in backups, as the user asked", report.Rows, report.BackupRows)
	}
	return report, s.explain(err)
}

func (s *Store) forgetInCopies(ctx context.Context, request client.ForgetRequest, report *client.Forgotten) error {
	imported, err := s.importCounters()
	if err != nil {
		return err
	}
	report.Unreadable = append(report.Unreadable, s.named(damagedPrefix)...)
	for _, path := range s.named(backupPrefix) {
		count, err := s.forgetInBackup(ctx, request, path, imported)
		switch {
		case fault.Status(err) == http.StatusUnprocessableEntity:
			report.Unreadable = append(report.Unreadable, path)
		case err != nil:
			return err
		default:
			report.BackupRows += count
		}
	}
	if request.DryRun {
		return nil
	}
	err = s.sweep()
	for _, path := range report.Unreadable {
		err = errors.Join(err, safefile.Remove(path))
	}
	return err
}

// forgetInBackup also gives the backup the store's import counters. With its own, older ones,
// a restore would take the forgotten rows from GAIA's database again.
func (s *Store) forgetInBackup(ctx context.Context, request client.ForgetRequest, path string, imported map[string]uint64) (int, error) {
	count, err := siftExport(ctx, request, path, imported, io.Discard)
	if err != nil || (count == 0 && len(imported) == 0) || request.DryRun {
		return count, err
	}
	scratch, err := s.writeScratch(func(w io.Writer) error {
		_, err := siftExport(ctx, request, path, imported, w)
		return err
	})
	if err != nil {
		return 0, err
	}
	defer os.Remove(scratch)
	return count, safefile.Rename(scratch, path)
}

func siftExport(ctx context.Context, request client.ForgetRequest, path string, imported map[string]uint64, to io.Writer) (count int, err error) {
	file, err := safefile.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	in, err := newExportReader(file)
	if err != nil {
		return 0, err
	}
	sieve, _ := newSieve(request)
	counters := map[string]uint64{}
	maps.Copy(counters, in.counters)
	for name, value := range imported {
		counters[name] = max(counters[name], value)
	}
	out := newExportWriter(to, counters)
	for ctx.Err() == nil {
		r, err := in.next()
		if errors.Is(err, io.EOF) {
			return count, out.finish()
		} else if err != nil {
			return 0, err
		}
		stays := &r
		if goes, stub := sieve.sift(r); goes {
			count, stays = count+1, stub
		}
		if stays != nil {
			if err := out.add(*stays); err != nil {
				return 0, err
			}
		}
	}
	return 0, ctx.Err()
}

// forgetInStore removes the rows from one copy of the store and installs a copy of that,
// which has no freed pages that ever held them.
func (s *Store) forgetInStore(ctx context.Context, request client.ForgetRequest) (count int, err error) {
	sieve, _ := newSieve(request)
	if request.DryRun {
		err = s.view(func(t tables) error {
			return t.walk(ctx, "", func(r row) error {
				if goes, _ := sieve.sift(r); goes {
					count++
				}
				return nil
			})
		})
		return count, err
	}
	var clean string
	sifted, err := s.draft(func(sifted *boltdb.DB) error {
		err := s.copyTo(ctx, sifted)
		if err == nil {
			count, err = siftStore(ctx, sifted, sieve)
		}
		if err == nil {
			clean, err = s.draft(func(to *boltdb.DB) error { return copyStore(ctx, sifted, to) })
		}
		return err
	})
	if err == nil {
		err = safefile.Remove(sifted)
	}
	if err != nil {
		return 0, err
	}
	return count, s.install(clean)
}

func siftStore(ctx context.Context, db *boltdb.DB, sieve *sieve) (count int, err error) {
	for after, more := []byte(nil), true; more && err == nil; {
		err = update(db, func(t tables) error {
			var batch []entry
			batch, more = readBatch(t.rows, after)
			for _, entry := range batch {
				after = entry.key
				r := decodeRow(entry.key, entry.value)
				if goes, stub := sieve.sift(r); goes {
					t.replace(r, stub)
					count++
				}
			}
			return ctx.Err()
		})
	}
	return count, err
}

func (t tables) replace(r row, stub *row) {
	t.remove(r)
	if stub != nil {
		t.insert(*stub)
	}
}
