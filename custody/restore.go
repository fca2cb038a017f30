package custody

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/safefile"
)

// Restore replaces the store by the named backup or, if name is empty, by the latest that is intact.
func (s *Store) Restore(ctx context.Context, name string) (client.Restored, error) {
	unlock, err := s.lockMaintenance(ctx)
	if err != nil {
		return client.Restored{}, err
	}
	defer unlock()
	var failure error
	for _, backup := range s.Backups() {
		if name != backup.Name && (name != "" || backup.Reason == replaced) {
			continue
		}
		restored, err := s.restoreFile(ctx, backup.Path)
		restored.Backup = &backup
		if err == nil || fault.Status(err) != http.StatusUnprocessableEntity {
			return restored, err
		}
		refusal, _ := errors.AsType[*fault.Error](err)
		s.events.Warn("custody.backup_damaged", "", "%s is damaged: %v", backup.Path, refusal.Cause)
		failure = cmp.Or[error](failure, badExport("%s is damaged: %w", backup.Path, refusal.Cause).Fix("restore another backup, or an export"))
	}
	if failure == nil && name != "" {
		failure = fault.New(http.StatusNotFound, "there is no backup %.80q", name).Fix("see `gaiad custody backups`")
	}
	return client.Restored{}, cmp.Or[error](failure, fault.New(http.StatusNotFound, "there is no backup to restore").
		Fix("run `gaiad custody restore FILE` with an export"))
}

func (s *Store) restoreFile(ctx context.Context, path string) (client.Restored, error) {
	file, err := safefile.Open(path)
	if err != nil {
		return client.Restored{}, s.toFault(err)
	}
	defer file.Close()
	return s.restore(ctx, file)
}

// Replace is Restore for an export that the user has kept.
func (s *Store) Replace(ctx context.Context, export io.Reader) (client.Restored, error) {
	received, err := s.receive(ctx, export)
	if err != nil {
		return client.Restored{}, err
	}
	defer received.Close()
	unlock, err := s.lockMaintenance(ctx)
	if err != nil {
		return client.Restored{}, err
	}
	defer unlock()
	return s.restore(ctx, received)
}

func (s *Store) restore(ctx context.Context, export io.Reader) (restored client.Restored, err error) {
	defer func() { err = s.toFault(err) }()
	in, err := newExportReader(export)
	if err != nil {
		return restored, err
	}
	d, err := s.newDraft()
	if err != nil {
		return restored, err
	}
	defer d.discard()
	count, err := d.loadExport(ctx, in)
	if err == nil {
		err = d.buildIndex(ctx)
	}
	if err != nil {
		return restored, err
	}
	restored.Rows = count.Added
	var current metadata
	if s.everUsed() {
		current, _ = s.metadata() // a damaged store has none to pass on
	}
	defer s.lockWrites()() // so that every acknowledged write is in what is saved
	restored.Kept, err = s.saveCurrent(ctx)
	if err == nil {
		err = s.install(d, metadata{counters: importMarks(current.counters)})
	}
	if err != nil {
		return restored, err
	}
	s.backUpSoon()
	s.events.Info("custody.restored", "", "restored %d rows, as the user asked", restored.Rows)
	return restored, nil
}

// saveCurrent saves the store that is about to be replaced: as a backup, or as it is if it is damaged.
func (s *Store) saveCurrent(ctx context.Context) (kept string, err error) {
	if !s.everUsed() {
		return "", nil
	}
	backup, err := s.backUp(ctx, replaced)
	if !s.isDamage(err) {
		return backup.Path, err
	}
	if !safefile.Exists(s.path) {
		return "", nil
	}
	// A copy, so that a failure from here on leaves the store as it was.
	temp, err := s.copyToTemp(s.path)
	if err != nil {
		return "", fmt.Errorf("cannot keep the damaged store: %w", err)
	}
	kept = s.folderPath(damagedPrefix + time.Now().UTC().Format(timeLayout) + ".db")
	return kept, safefile.Rename(temp, kept)
}

func (s *Store) copyToTemp(path string) (string, error) {
	file, err := safefile.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return s.writeTemp(func(w io.Writer) error {
		_, err := io.Copy(w, file)
		return err
	})
}
