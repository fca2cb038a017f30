package diagnostics

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"gaiad/internal/logfile"
	"gaiad/internal/safefile"
)

const (
	maxLog       = 50 << 20 // of a longer one, the end is taken
	failuresKept = 10
)

// source is a file to take, and its name in the bundle.
type source struct {
	name, path string
	info       fs.FileInfo
}

func (b *bundle) sources() []source {
	all := b.matching(b.paths.Root, "", "electron-install-state.json")
	if b.noLogs {
		return all
	}
	logs := func(dir, prefix string, patterns ...string) {
		for _, pattern := range patterns {
			all = slices.Concat(all, b.matching(dir, prefix, pattern), b.matching(dir, prefix, pattern+".[0-9]*"))
		}
	}
	for _, dir := range slices.Compact([]string{b.paths.Root, filepath.Dir(b.paths.Config)}) {
		prefix := ""
		if dir != b.paths.Root {
			prefix = "config"
		}
		logs(dir, prefix, "gaia.log", "electron-install.log", "electron-main.log", "electron-updater.log", "logs/*.log")
	}
	logs(b.paths.Host, "host", "daemon.log")
	logs(b.paths.Lemonade, "lemonade", "lemond.log")
	logs(b.paths.Agents(), "agents", "*/logs/*.log")
	failures := b.matching(b.paths.Root, "", "failures/GF-*.json")
	slices.SortFunc(failures, func(a, b source) int { return b.info.ModTime().Compare(a.info.ModTime()) })
	return append(all, failures[:min(len(failures), failuresKept)]...)
}

// matching follows no link to a file, which could bring in anything, and opens no pipe, which would block.
func (b *bundle) matching(dir, prefix, pattern string) (found []source) {
	names, _ := fs.Glob(os.DirFS(dir), pattern)
	for _, name := range names {
		file := source{name: path.Join(prefix, name), path: filepath.Join(dir, name)}
		var err error
		file.info, err = os.Lstat(file.path)
		switch {
		case err != nil:
			b.leaveOut(file.name, err)
		case !file.info.Mode().IsRegular():
			b.leaveOut(file.name, errors.New("it is not a regular file"))
		case slices.Contains([]string{".gz", ".zip", ".bz2", ".xz", ".zst"}, path.Ext(name)):
			b.leaveOut(file.name, errors.New("it is compressed, so its secrets cannot be hidden"))
		default:
			found = append(found, file)
		}
	}
	return found
}

func (b *bundle) leaveOut(name string, reason error) {
	b.LeftOut = append(b.LeftOut, fmt.Sprintf("%s: %v", name, reason))
}

// addFile fails only if the bundle cannot be written. The masked text goes through a temporary
// file, since an archive wants each size ahead of the content.
func (b *bundle) addFile(ctx context.Context, file source) error {
	log, err := safefile.Open(file.path)
	if err != nil {
		b.leaveOut(file.name, err)
		return nil
	}
	defer log.Close()
	size := file.info.Size()
	start := max(0, size-maxLog)
	if start > 0 {
		file.name += ".tail"
	}
	filter := logFilter{
		masker: b.masker, daemonLog: strings.HasPrefix(file.name, "host/"),
		midLine: start > 0 || (size == logfile.MaxSize && strings.HasSuffix(file.name, ".1")), // rotation cuts too
	}

	spoolPath := filepath.Join(filepath.Dir(b.Path), ".diagnostics."+rand.Text()[:8]+".tmp")
	spool, err := safefile.Create(spoolPath)
	if err != nil {
		return err
	}
	defer os.Remove(spoolPath)
	buffered := bufio.NewWriter(spool)
	if err := filter.copy(ctx, buffered, io.NewSectionReader(log, start, size-start)); err != nil {
		b.leaveOut("the end of "+file.name, err)
	}
	if err := errors.Join(buffered.Flush(), spool.Close(), ctx.Err()); err != nil {
		return err
	}
	return b.addSpooled(file, spoolPath)
}

func (b *bundle) addSpooled(file source, path string) error {
	masked, err := safefile.Open(path)
	if err != nil {
		return err
	}
	defer masked.Close()
	info, err := masked.Stat()
	if err != nil {
		return err
	}
	return b.add(file.name, file.info.ModTime(), info.Size(), masked)
}
