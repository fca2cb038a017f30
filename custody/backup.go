package custody

import (
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"gaiad/client"
	"gaiad/internal/boltdb"
	"gaiad/internal/clock"
	"gaiad/internal/safefile"
)

const (
	backupDelay    = 10 * time.Second // after a change, so that one backup takes in a burst
	backupInterval = time.Hour
	backupAtClose  = 3 * time.Second // how long a stop waits for one
	backupsKept    = 3

	backupPrefix = "backup-"
	backupSuffix = ".jsonl"
	timeLayout   = "20060102T150405.000Z"

	automatic, manual, replaced = "auto", "manual", "replaced"
)

// backupTimer is armed only while there is a change that no backup has.
type backupTimer struct {
	mu      sync.Mutex
	timer   *time.Timer
	stopped bool
	running sync.WaitGroup
}

// Backups lists the backups, newest first. It does not need the store.
func (s *Store) Backups() []client.Backup {
	backups := []client.Backup{}
	for _, path := range s.filesWithPrefix(backupPrefix) {
		name := filepath.Base(path)
		stamp, reason, _ := strings.Cut(strings.TrimSuffix(name[len(backupPrefix):], backupSuffix), "-")
		made, badName := time.Parse(timeLayout, stamp)
		if info, err := os.Stat(path); err == nil && badName == nil && strings.HasSuffix(name, backupSuffix) {
			backups = append(backups, client.Backup{Name: name, Path: path, Reason: reason, Time: clock.Seconds(made), Bytes: info.Size()})
		}
	}
	slices.Reverse(backups)
	return backups
}

// BackUp makes a backup that is never rotated away. Reads and writes go on meanwhile.
func (s *Store) BackUp(ctx context.Context) (client.Backup, error) {
	unlock, err := s.lockMaintenance(ctx)
	if err != nil {
		return client.Backup{}, err
	}
	defer unlock()
	return s.backUp(ctx, manual)
}

func (s *Store) backUp(ctx context.Context, reason string) (client.Backup, error) {
	if err := s.ready(); err != nil {
		return client.Backup{}, err
	}
	// Names decide which backup is the latest, so they keep rising when the clock is set back.
	made := time.Now()
	if earliest := s.lastBackup().Add(time.Millisecond); made.Before(earliest) {
		made = earliest
	}
	path := s.folderPath(backupPrefix + made.UTC().Format(timeLayout) + "-" + reason + backupSuffix)
	temp, err := s.writeTemp(func(w io.Writer) error { return s.export(ctx, w, "") })
	if err == nil {
		defer os.Remove(temp)
		err = safefile.Rename(temp, path)
	}
	if err != nil {
		return client.Backup{}, s.toFault(err)
	}
	s.events.Info("custody.backed_up", "", "wrote the backup %s", path)
	backup, _ := s.findBackup(filepath.Base(path))
	return backup, nil
}

func (s *Store) findBackup(name string) (client.Backup, bool) {
	for _, backup := range s.Backups() {
		if backup.Name == name {
			return backup, true
		}
	}
	return client.Backup{}, false
}

func (s *Store) lastBackup() time.Time {
	if backups := s.Backups(); len(backups) > 0 {
		return clock.Time(backups[0].Time)
	}
	return time.Time{}
}

// backUpIfBehind makes up for a daemon that died before its timer was due, and follows an import.
// An empty store is not backed up, as that would in time rotate away what a lost one held.
func (s *Store) backUpIfBehind() {
	empty := true
	_ = view(s.db, func(t tables) error { empty = len(t.agents()) == 0; return nil })
	if info, err := os.Stat(s.path); err == nil && !empty && info.ModTime().After(s.lastBackup()) {
		s.backUpSoon()
	}
}

func (s *Store) backUpSoon() { s.backUpAfter(backupDelay) }

func (s *Store) backUpAfter(least time.Duration) {
	b := &s.backups
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.timer == nil && !b.stopped {
		due := min(time.Until(s.lastBackup().Add(backupInterval)), backupInterval)
		b.timer = time.AfterFunc(max(due, least), s.backUpOnTime)
	}
}

func (s *Store) backUpOnTime() {
	b := &s.backups
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.stopped {
		return
	}
	b.timer = nil
	b.running.Go(func() {
		if !s.backUpAndRotate(s.lifetime) {
			s.backUpAfter(backupInterval)
		}
	})
}

func (s *Store) backUpAtClose() {
	b := &s.backups
	b.mu.Lock()
	timer := b.timer
	b.timer, b.stopped = nil, true
	b.mu.Unlock()
	b.running.Wait()
	if timer != nil {
		timer.Stop()
		ctx, cancel := context.WithTimeout(context.Background(), backupAtClose)
		defer cancel()
		s.backUpAndRotate(ctx)
	}
}

func (s *Store) backUpAndRotate(ctx context.Context) (done bool) {
	unlock, err := s.lockMaintenance(ctx)
	if err != nil {
		return false
	}
	defer unlock()
	if !boltdb.Exists(s.path) {
		return true // the home has been purged
	}
	if _, err := s.backUp(ctx, automatic); err != nil {
		s.events.Warn("custody.backup_failed", "", "the automatic backup is put off: %v", cmp.Or(ctx.Err(), err))
		return false
	}
	backups := slices.DeleteFunc(s.Backups(), func(backup client.Backup) bool { return backup.Reason != automatic })
	for _, old := range backups[min(len(backups), backupsKept):] {
		_ = safefile.Remove(old.Path) // the next rotation tries again
	}
	return true
}
