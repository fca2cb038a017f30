package custody

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"slices"

	"gaiad/client"
	"gaiad/internal/boltdb"
	"gaiad/internal/download"
	"gaiad/internal/fault"
	"gaiad/internal/safefile"
)

// forgetInCopies rewrites the backups, and deletes the copies that cannot be searched.
func (s *Store) forgetInCopies(ctx context.Context, request client.ForgetRequest, marks map[string]uint64, report *client.Forgotten) error {
	damaged, damagedErr := s.listFiles(damagedPrefix)
	backups, err := s.listFiles(backupPrefix)
	if err := cmp.Or(damagedErr, err); err != nil {
		return err
	}
	unreadable := slices.Concat(damaged, boltdb.StrayCopies(s.path))
	for _, path := range backups {
		count, err := s.forgetInBackup(ctx, request, path, marks)
		switch {
		case fault.Status(err) == http.StatusUnprocessableEntity:
			unreadable = append(unreadable, path)
		case err != nil:
			return err
		default:
			report.BackupRows += count
		}
	}
	report.Unreadable = append(report.Unreadable, unreadable...)
	if request.DryRun {
		return nil
	}
	err = s.removeStaleTemps()
	for _, path := range unreadable {
		err = errors.Join(err, safefile.Remove(path))
	}
	return err
}

// forgetInBackup also gives the backup the store's import marks. With its own, older ones,
// a restore would take the forgotten rows from GAIA's database again.
func (s *Store) forgetInBackup(ctx context.Context, request client.ForgetRequest, path string, marks map[string]uint64) (int, error) {
	count, err := filterExport(ctx, request, path, marks, io.Discard)
	if err != nil || (count == 0 && len(marks) == 0) || request.DryRun {
		return count, err
	}
	temp, err := s.writeTemp(func(w io.Writer) error {
		_, err := filterExport(ctx, request, path, marks, w)
		return err
	})
	if request.All && download.IsDiskFull(err) {
		return count, safefile.Remove(path)
	}
	if err != nil {
		return 0, err
	}
	defer os.Remove(temp)
	return count, safefile.Rename(temp, path)
}

func filterExport(
	ctx context.Context, request client.ForgetRequest, path string, marks map[string]uint64, to io.Writer,
) (count int, err error) {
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
	out := newExportWriter(to, highest(in.counters, marks))
	for ctx.Err() == nil {
		r, err := in.next()
		if errors.Is(err, io.EOF) {
			return filter.count, out.finish()
		} else if err != nil {
			return 0, err
		}
		r, kept := filter.keep(r)
		if !kept {
			continue
		}
		if err := out.add(r); err != nil {
			return 0, err
		}
	}
	return 0, ctx.Err()
}

// countersInBackups stands in for the counters of a store that cannot be read.
func (s *Store) countersInBackups() (counters map[string]uint64) {
	for _, backup := range s.Backups() {
		file, err := safefile.Open(backup.Path)
		if err != nil {
			continue
		}
		if in, err := newExportReader(file); err == nil {
			counters = highest(counters, in.counters)
		}
		_ = file.Close()
	}
	return counters
}

// highest merges sets of counters.
func highest(sets ...map[string]uint64) map[string]uint64 {
	merged := map[string]uint64{}
	for _, counters := range sets {
		for name, value := range counters {
			merged[name] = max(merged[name], value)
		}
	}
	return merged
}
