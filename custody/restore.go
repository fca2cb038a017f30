package custody

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"gaiad/client"
	"gaiad/internal/boltdb"
	"gaiad/internal/fault"
	"gaiad/internal/safefile"
)

// Restore replaces the store by the named backup or, if name is empty, by the latest that is intact.
func (s *Store) Restore(ctx context.Context, name string) (client.Restored, error) {
	s.maintenanceMu.Lock()
	defer s.maintenanceMu.Unlock()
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
	received, err := s.receive(export)
	if err != nil {
		return client.Restored{}, err
	}
	defer received.Close()
	s.maintenanceMu.Lock()
	defer s.maintenanceMu.Unlock()
	return s.restore(ctx, received)
}

func (s *Store) restore(ctx context.Context, export io.Reader) (restored client.Restored, err error) {
	var imported map[string]uint64
	if exists(s.path) {
		imported, _ = s.importCounters() // a damaged store has none to pass on
	}
	draft, err := s.draft(func(draft *boltdb.DB) error {
		count, err := load(ctx, draft, export)
		if err != nil {
			return err
		}
		restored.Rows = count.Added
		return update(draft, func(t tables) error {
			for name, value := range imported {
				t.raise(name, value)
			}
			return nil
		})
	})
	if err != nil {
		return restored, s.toFault(err)
	}
	defer os.Remove(draft)
	defer s.lockWrites()()
	restored.Kept, err = s.saveCurrent(ctx)
	if err == nil {
		err = s.install(draft)
	}
	if err != nil {
		return restored, s.toFault(err)
	}
	s.backUpSoon()
	s.events.Info("custody.restored", "", "restored %d rows, as the user asked", restored.Rows)
	return restored, nil
}

// saveCurrent saves the store that is about to be replaced: as a backup, or as it is if it is damaged.
func (s *Store) saveCurrent(ctx context.Context) (kept string, err error) {
	if !exists(s.path) {
		return "", nil
	}
	backup, err := s.backUp(ctx, replaced)
	if !s.isDamage(err) {
		return backup.Path, err
	}
	// A copy, so that there is no moment without a store, in which a request would start an empty one.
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
