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

// forgetFilter selects the rows to forget. It must see a session before its messages.
type forgetFilter struct {
	matches     func(row) bool
	wholeChains bool               // it matches all of an agent's audit entries or none
	sessions    map[[2]string]bool // those that are going, by agent and id
}

func newForgetFilter(request client.ForgetRequest) (*forgetFilter, error) {
	filter := request.RowFilter
	if (filter == client.RowFilter{}) != request.All {
		return nil, invalid("say what to forget").Fix(`give either a filter or "all"`)
	}
	matches, err := matcher(filter)
	broad := filter == client.RowFilter{Agent: filter.Agent, Kind: filter.Kind}
	return &forgetFilter{matches: matches, wholeChains: broad, sessions: map[[2]string]bool{}}, err
}

// apply reports whether a row must go, and what, if anything, takes its place.
func (s *forgetFilter) apply(r row) (drop bool, redacted *row) {
	session := [2]string{r.Agent, r.Session}
	switch {
	case r.Kind == messageRow && s.sessions[session]:
		return true, nil
	case !s.matches(r):
		return false, nil
	case r.Kind == sessionRow:
		s.sessions[session] = true
	case r.Kind == auditRow && !s.wholeChains:
		blank := redact(r)
		return !r.Forgotten, &blank
	}
	return true, nil
}

// Forget removes rows from the store and its backups, and leaves their text in no file of ours.
// It rewrites the store even if no row matches, as freed pages still hold what agents have deleted.
func (s *Store) Forget(ctx context.Context, request client.ForgetRequest) (client.Forgotten, error) {
	report := client.Forgotten{Unreadable: []string{}}
	if _, err := newForgetFilter(request); err != nil {
		return report, err
	}
	s.maintenanceMu.Lock()
	defer s.maintenanceMu.Unlock()
	if !request.DryRun {
		defer s.lockWrites()()
	}
	if original := s.paths.InHost(sqliteName); exists(original) {
		report.Original = original
	}
	// The store comes last, so that after a crash the rows are still in sight and the user tries again.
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
	return report, s.toFault(err)
}

func (s *Store) forgetInCopies(ctx context.Context, request client.ForgetRequest, report *client.Forgotten) error {
	imported, err := s.importCounters()
	if err != nil {
		return err
	}
	report.Unreadable = append(report.Unreadable, s.filesWithPrefix(damagedPrefix)...)
	for _, path := range s.filesWithPrefix(backupPrefix) {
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
	err = s.removeStaleTemps()
	for _, path := range report.Unreadable {
		err = errors.Join(err, safefile.Remove(path))
	}
	return err
}

// forgetInBackup also gives the backup the store's import counters. With its own, older ones,
// a restore would take the forgotten rows from GAIA's database again.
func (s *Store) forgetInBackup(ctx context.Context, request client.ForgetRequest, path string, imported map[string]uint64) (int, error) {
	count, err := filterExport(ctx, request, path, imported, io.Discard)
	if err != nil || (count == 0 && len(imported) == 0) || request.DryRun {
		return count, err
	}
	temp, err := s.writeTemp(func(w io.Writer) error {
		_, err := filterExport(ctx, request, path, imported, w)
		return err
	})
	if err != nil {
		return 0, err
	}
	defer os.Remove(temp)
	return count, safefile.Rename(temp, path)
}

func filterExport(ctx context.Context, request client.ForgetRequest, path string, imported map[string]uint64, to io.Writer) (count int, err error) {
	file, err := safefile.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	in, err := newExportReader(file)
	if err != nil {
		return 0, err
	}
	filter, _ := newForgetFilter(request)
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
		kept := &r
		if drop, redacted := filter.apply(r); drop {
			count, kept = count+1, redacted
		}
		if kept != nil {
			if err := out.add(*kept); err != nil {
				return 0, err
			}
		}
	}
	return 0, ctx.Err()
}

// forgetInStore removes the rows from one copy of the store and installs a copy of that,
// which has no freed pages that ever held them.
func (s *Store) forgetInStore(ctx context.Context, request client.ForgetRequest) (count int, err error) {
	filter, _ := newForgetFilter(request)
	if request.DryRun {
		err = s.view(func(t tables) error {
			return t.walk(ctx, "", func(r row) error {
				if drop, _ := filter.apply(r); drop {
					count++
				}
				return nil
			})
		})
		return count, err
	}
	var clean string
	filtered, err := s.draft(func(filtered *boltdb.DB) error {
		err := s.copyTo(ctx, filtered)
		if err == nil {
			count, err = filterStore(ctx, filtered, filter)
		}
		if err == nil {
			clean, err = s.draft(func(to *boltdb.DB) error { return copyStore(ctx, filtered, to) })
		}
		return err
	})
	if err == nil {
		err = safefile.Remove(filtered)
	}
	if err != nil {
		return 0, err
	}
	return count, s.install(clean)
}

func filterStore(ctx context.Context, db *boltdb.DB, filter *forgetFilter) (count int, err error) {
	for after, more := []byte(nil), true; more && err == nil; {
		err = update(db, func(t tables) error {
			var batch []entry
			batch, more = readBatch(t.rows, after)
			for _, entry := range batch {
				after = entry.key
				r := decodeRow(entry.key, entry.value)
				if drop, redacted := filter.apply(r); drop {
					t.replace(r, redacted)
					count++
				}
			}
			return ctx.Err()
		})
	}
	return count, err
}

func (t tables) replace(r row, redacted *row) {
	t.remove(r)
	if redacted != nil {
		t.insert(*redacted)
	}
}
