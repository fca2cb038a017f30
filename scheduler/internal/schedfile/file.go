// Package schedfile reads, edits and locks schedules.toml, which gaiad shares with GAIA and with people.
package schedfile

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

// ErrFull means that a change would make the file too large to read.
var ErrFull = errors.New("schedules.toml would grow past its limit of 16 MiB")

// File is a home's schedules.toml.
type File struct{ Path string }

// Contents is what one load of the file found. Its maps never change, so a copy can be shared.
type Contents struct {
	Parsed         // of the last text that parsed
	Revision int   // grows whenever Parsed is replaced
	Err      error // why the file cannot be read now

	stamp     fs.FileInfo // nil while there is no file
	stampSeen time.Time
	settled   bool // a later write would have changed the stamp
	digest    [sha256.Size]byte
}

// In returns the file of a home. A daemon that only GAIA_DAEMON_HOME sets apart from the
// user's own gets one in its own folder.
func In(paths home.Paths) File {
	path := filepath.Join(paths.Root, fileName)
	if !paths.IsDefault() && paths.User != "" && home.Real(paths.Root) == home.Real(filepath.Join(paths.User, ".gaia")) {
		path = paths.InHost("gaiad-schedules.toml")
	}
	return File{Path: path}
}

// Load brings the result of an earlier load, or the zero Contents, up to date. It parses only
// text that has changed, and while the file is at rest it costs one stat. An at with no offset is in zone.
func (f File) Load(c Contents, zone *time.Location) Contents {
	stamp, _ := os.Stat(f.Path)
	if !safefile.Unchanged(c.stamp, stamp) || c.stampSeen.IsZero() {
		c.stamp, c.stampSeen = stamp, time.Now()
	} else if c.settled {
		return c
	}
	atRest := time.Since(c.stampSeen) > coarsestStamp
	text, err := f.read()
	_, inContent := errors.AsType[*textfile.SyntaxError](err)
	c.settled = atRest && (err == nil || inContent) // permissions can be fixed with no new stamp
	if err != nil {
		c.digest, c.Err = [sha256.Size]byte{}, err
		return c
	}
	digest := sha256.Sum256(text)
	if digest == c.digest {
		return c
	}
	parsed, err := parse(f.Path, text, zone)
	c.digest, c.Err = digest, err
	if err == nil {
		c.Parsed, c.Revision = parsed, c.Revision+1
	}
	return c
}

func (f File) read() ([]byte, error) {
	text, err := textfile.Read(f.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return text, err
}

// Rewrite edits the text that was loaded, or returns ErrChanged. Either way the next Load reads the file.
// The caller holds LockEdits.
func (f File) Rewrite(loaded *Contents, edit func([]byte) ([]byte, error)) error {
	loaded.settled = false
	old, err := f.read()
	if err != nil {
		return err
	}
	if sha256.Sum256(old) != loaded.digest {
		return ErrChanged
	}
	text, err := edit(old)
	if err != nil {
		return err
	}
	if len(text) > textfile.MaxSize {
		return ErrFull
	}
	return safefile.WriteFrom(f.Path, func(w io.Writer) error {
		if _, err := w.Write(text); err != nil {
			return err
		}
		// An editor takes no lock, so read it again once the slow part is over.
		if file, ok := w.(*os.File); ok {
			_ = file.Sync() // WriteFrom reports a failure
		}
		current, err := f.read()
		if err != nil || !bytes.Equal(current, old) {
			return ErrChanged
		}
		return nil
	})
}

// LockEdits takes the lock that GAIA holds around each change, waiting for up to limit.
func (f File) LockEdits(ctx context.Context, limit time.Duration) (*filelock.Lock, error) {
	return filelock.Wait(ctx, f.Path+".lock", limit)
}

// FiringLock is the path of the lock that whoever fires these schedules must hold.
func (f File) FiringLock() string { return strings.TrimSuffix(f.Path, ".toml") + ".lock" }

// LockFiring takes that lock if it is free, and leaves our pid in it for GAIA's error message.
func (f File) LockFiring() (*filelock.Lock, error) {
	lock, err := filelock.Try(f.FiringLock())
	if err == nil && runtime.GOOS != "windows" { // there the lock bars every other handle
		_ = os.WriteFile(f.FiringLock(), []byte(strconv.Itoa(os.Getpid())), 0o600)
	}
	return lock, err
}

// FiringLockHolder is the pid of whoever holds the firing lock, or 0 if that cannot be read.
func (f File) FiringLockHolder() int {
	text, _ := textfile.Read(f.FiringLock())
	pid, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return pid
}
