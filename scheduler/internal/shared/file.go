// Package shared reads, edits and locks schedules.toml, which gaiad shares with GAIA and with people.
package shared

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"gaiad/internal/filelock"
	"gaiad/internal/home"
	"gaiad/internal/safefile"
	"gaiad/internal/textfile"
)

const fileName = "schedules.toml"

// coarsestStamp is how long two writes can share a modification time, as on FAT.
const coarsestStamp = 2 * time.Second

// ErrChanged means that someone has written the file since it was loaded.
var ErrChanged = errors.New("someone else is changing the file")

// File is a home's schedules.toml. Only its Path and its locks are safe for concurrent use.
type File struct {
	Path string

	stamp     fs.FileInfo // nil while there is no file
	stampSeen time.Time
	settled   bool // a later write would have changed the stamp
	digest    [sha256.Size]byte
	err       error
}

// In returns the file of a home. A daemon that only GAIA_DAEMON_HOME sets apart from the
// user's own gets one in its own folder.
func In(paths home.Paths) *File {
	path := filepath.Join(paths.Root, fileName)
	if !paths.IsDefault() && paths.User != "" && home.Real(paths.Root) == home.Real(filepath.Join(paths.User, ".gaia")) {
		path = paths.InHost("gaiad-schedules.toml")
	}
	return &File{Path: path}
}

// Load returns the entries if the text has changed since the last call, and else nil. While the file
// is at rest it costs one stat. The error is returned for as long as the fault lasts.
func (f *File) Load() (map[string]Entry, error) {
	stamp, _ := os.Stat(f.Path)
	if !safefile.Unchanged(f.stamp, stamp) || f.stampSeen.IsZero() {
		f.stamp, f.stampSeen = stamp, time.Now()
	} else if f.settled {
		return nil, f.err
	}
	resting := time.Since(f.stampSeen) > coarsestStamp
	text, err := f.read()
	_, inContent := errors.AsType[*textfile.SyntaxError](err)
	f.settled = resting && (err == nil || inContent) // permissions can be mended with no new stamp
	if err != nil {
		f.digest, f.err = [sha256.Size]byte{}, err
		return nil, err
	}
	var entries map[string]Entry
	if digest := sha256.Sum256(text); digest != f.digest {
		f.digest = digest
		entries, f.err = parse(f.Path, text)
	}
	return entries, f.err
}

func (f *File) read() ([]byte, error) {
	text, err := textfile.Read(f.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return text, err
}

// Rewrite edits the text that was last loaded, or returns ErrChanged. The caller holds LockEdits.
func (f *File) Rewrite(edit func([]byte) ([]byte, error)) error {
	f.settled = false
	old, err := f.read()
	if err != nil {
		return err
	}
	if sha256.Sum256(old) != f.digest {
		return ErrChanged
	}
	text, err := edit(old)
	if err != nil {
		return err
	}
	if len(text) > textfile.MaxSize {
		return errors.New("the file would grow past its limit of 16 MiB")
	}
	return safefile.WriteFrom(f.Path, func(w io.Writer) error {
		if _, err := w.Write(text); err != nil {
			return err
		}
		// An editor takes no lock, so look again once the slow part is over.
		if file, ok := w.(*os.File); ok {
			_ = file.Sync() // WriteFrom reports a failure
		}
		if current, err := f.read(); err != nil || !bytes.Equal(current, old) {
			return ErrChanged
		}
		return nil
	})
}

// LockEdits takes the lock that GAIA holds around each change, waiting for up to limit.
func (f *File) LockEdits(ctx context.Context, limit time.Duration) (*filelock.Lock, error) {
	return filelock.Wait(ctx, f.Path+".lock", limit)
}

// FiringLock is the path of the lock that whoever fires these schedules must hold.
func (f *File) FiringLock() string { return strings.TrimSuffix(f.Path, ".toml") + ".lock" }

// LockFiring takes that lock if it is free, and leaves our pid in it for GAIA's error message.
func (f *File) LockFiring() (*filelock.Lock, error) {
	lock, err := filelock.Try(f.FiringLock())
	if err == nil && runtime.GOOS != "windows" { // there the lock bars every other handle
		_ = os.WriteFile(f.FiringLock(), []byte(strconv.Itoa(os.Getpid())), 0o600)
	}
	return lock, err
}

// Firer is the pid of whoever holds the firing lock, or 0 if that cannot be read.
func (f *File) Firer() int {
	text, _ := textfile.Read(f.FiringLock())
	pid, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return pid
}
