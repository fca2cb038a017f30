package custody

import (
	"context"
	"net/http"

	"gaiad/client"
	"gaiad/internal/download"
	"gaiad/internal/fault"
	"gaiad/internal/plain"
	"gaiad/internal/safefile"
)

// forgetFilter drops the rows to forget, and counts them. It must see a session before its messages.
type forgetFilter struct {
	matches     func(row) bool
	wholeChains bool               // it matches all of an agent's audit entries or none
	sessions    map[[2]string]bool // those that it has dropped, by agent and id
	count       int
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

// keep returns what remains of a row, if anything does.
func (f *forgetFilter) keep(r row) (remains row, kept bool) {
	session := [2]string{r.Agent, r.Session}
	switch {
	case r.Kind == messageRow && f.sessions[session]:
	case !f.matches(r):
		return r, true
	case r.Kind == sessionRow:
		f.sessions[session] = true
	case r.Kind == auditRow && !f.wholeChains:
		if !r.Forgotten {
			f.count++
		}
		return redact(r), true
	}
	f.count++
	return row{}, false
}

// Forget removes rows from the store and its backups, and leaves their text in no file of ours.
// It rewrites the store even if no row matches, as freed pages still hold what agents have deleted.
// Forgetting everything also works on a full disk and on a damaged store.
func (s *Store) Forget(ctx context.Context, request client.ForgetRequest) (client.Forgotten, error) {
	report := client.Forgotten{Unreadable: []string{}}
	filter, err := newForgetFilter(request)
	if err != nil {
		return report, err
	}
	unlock, err := s.lockMaintenance(ctx)
	if err != nil {
		return report, err
	}
	defer unlock()
	if original := s.paths.InHost(sqliteName); safefile.Exists(original) {
		report.Original = original
	}
	current, err := s.metadata()
	if request.All && s.isDamage(err) {
		current, err = metadata{counters: s.countersInBackups()}, nil
		if safefile.Exists(s.path) {
			report.Unreadable = append(report.Unreadable, s.path)
		}
	}
	// The store comes last, so that after a crash the rows can still be listed and the user tries again.
	if err == nil {
		err = s.forgetInCopies(ctx, request, importMarks(current.counters), &report)
	}
	switch {
	case err != nil:
	case request.All:
		report.Rows, err = s.forgetAll(current, request.DryRun)
	default:
		err = s.forgetInStore(ctx, filter, request.DryRun)
		report.Rows = filter.count
	}
	if download.IsDiskFull(err) && !request.All {
		return report, fault.New(http.StatusServiceUnavailable, "the disk is full, and to rewrite the store forget needs up to %s free in %s",
			plain.Bytes(s.roomToForget()), s.paths.Host).Fix("free that much, or run `gaiad custody forget --all`, which needs none")
	}
	if err == nil && !request.DryRun {
		s.events.Info("custody.forgot", "", "forgot %d rows, and %d in backups, as the user asked", report.Rows, report.BackupRows)
	}
	return report, s.toFault(err)
}

// roomToForget allows for a draft and its unsorted index, or for a copy of the largest backup.
func (s *Store) roomToForget() int64 {
	room := 2 * safefile.Size(s.path)
	for _, backup := range s.Backups() {
		room = max(room, backup.Bytes)
	}
	return room
}

func (s *Store) forgetInStore(ctx context.Context, filter *forgetFilter, dryRun bool) error {
	if !dryRun {
		return s.rebuild(ctx, rebuildPlan{keep: filter.keep})
	}
	return s.view(func(t tables) error {
		return t.walk(ctx, "", func(r row) error {
			filter.keep(r)
			return nil
		})
	})
}

// forgetAll installs an empty store. It inherits the present one's metadata, or ifDamaged.
func (s *Store) forgetAll(ifDamaged metadata, dryRun bool) (count int, err error) {
	defer s.lockWrites()()
	inherited, err := s.metadata()
	if err == nil {
		err = s.view(func(t tables) error {
			count = t.countRows()
			return nil
		})
	}
	if s.isDamage(err) {
		inherited, err = ifDamaged, nil
	}
	if err != nil || dryRun {
		return count, err
	}
	err = s.installEmpty(inherited)
	if !download.IsDiskFull(err) {
		return count, err
	}
	s.mu.Lock()
	s.closeFile()
	err = safefile.Remove(s.path)
	s.mu.Unlock()
	if err != nil {
		return count, err
	}
	return count, s.installEmpty(inherited)
}

func (s *Store) installEmpty(inherited metadata) error {
	d, err := s.newDraft()
	if err != nil {
		return err
	}
	defer d.discard()
	return s.install(d, inherited)
}
