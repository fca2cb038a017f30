// Package download fetches files that are checked before they replace anything.
// It honours the proxy variables, and keeps a URL's credentials out of its errors.
package download

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"gaiad/internal/clock"
	"gaiad/internal/fault"
	"gaiad/internal/plain"
	"gaiad/internal/proc"
	"gaiad/internal/safefile"
)

const (
	// MaxSize bounds a download whose size is not known beforehand.
	MaxSize = 8 << 30

	maxStalls     = 3
	retryPause    = 2 * time.Second
	partialSuffix = ".partial"
)

// The failures that callers tell apart. After either, nothing of the download is left.
var (
	ErrMismatch = errors.New("the file is not the one expected")
	ErrDiskFull = errors.New("not enough disk space")
)

// Request is one file to fetch.
type Request struct {
	Source
	Path   string // its folder must exist, and only one download at a time may use it
	SHA256 string
	Size   int64 // 0 if unknown

	Progress func(done, total int64) // optional; total is 0 if unknown
	Retrying func(cause error)       // optional
}

// File downloads to request.Path, which changes only once the size and digest are right.
// An interrupted download leaves a partial file beside it, from which the next call continues.
func File(ctx context.Context, request Request) error {
	if !ValidDigest(request.SHA256) {
		return fmt.Errorf("cannot download %s: its SHA-256 must be given as 64 hexadecimal digits", request.Source)
	}
	// With the digest in its name, a part of one file is never continued with another.
	partial := request.Path + "." + strings.ToLower(request.SHA256[:16]) + partialSuffix
	removeOtherParts(request.Path, partial)

	resumed := safefile.Size(partial) > 0
	err := request.fetch(ctx, partial)
	if resumed && errors.Is(err, ErrMismatch) { // a power cut can damage what an earlier run wrote
		err = safefile.Remove(partial)
		if err == nil {
			err = request.fetch(ctx, partial)
		}
	}
	if err == nil {
		err = safefile.Rename(partial, request.Path)
	}
	if err == nil {
		return nil
	}
	err = ExplainDiskFull(err, filepath.Dir(partial))
	if errors.Is(err, ErrMismatch) || errors.Is(err, ErrDiskFull) || safefile.Size(partial) == 0 {
		_ = safefile.Remove(partial)
	}
	return fmt.Errorf("cannot download %s: %w", request.Source, err)
}

// fetch completes and checks the partial file.
func (r Request) fetch(ctx context.Context, partial string) error {
	furthest := safefile.Size(partial)
	err := Persist(ctx, r.Retrying, func() (further, again bool, err error) {
		err = r.extend(ctx, partial)
		reached := safefile.Size(partial)
		further, furthest = reached > furthest, max(reached, furthest)
		_, hopeless := errors.AsType[final](err)
		return further, !hopeless, err
	})
	if err != nil {
		return err
	}
	if size := safefile.Size(partial); r.Size > 0 && size != r.Size {
		return wrongSize(size, r.Size)
	}
	return Verify(partial, r.SHA256)
}

// Persist repeats try until it succeeds, says not to try again, or gets no further three times in
// a row. retrying, unless it is nil, hears of each pause.
func Persist(ctx context.Context, retrying func(cause error), try func() (further, again bool, err error)) error {
	for stalls := 0; ; {
		further, again, err := try()
		if err == nil || !again || ctx.Err() != nil {
			return err
		}
		stalls++
		if further {
			stalls = 0
		}
		if stalls == maxStalls {
			return fmt.Errorf("%w (%d tries in a row got no further)", err, maxStalls)
		}
		if retrying != nil {
			retrying(err)
		}
		if err := clock.Sleep(ctx, retryPause); err != nil {
			return err
		}
	}
}

// NextTry is when Persist, having just called retrying, tries again.
func NextTry() time.Time { return time.Now().Add(retryPause) }

// extend makes one try at adding the rest to the partial file.
func (r Request) extend(ctx context.Context, partial string) error {
	have := safefile.Size(partial)
	if r.Size > 0 && have >= r.Size {
		return nil
	}
	opened, err := r.open(ctx, have)
	if errors.Is(err, errBadRange) && have > 0 {
		if Verify(partial, r.SHA256) == nil {
			return nil
		}
		opened, err = r.open(ctx, 0)
	}
	if err != nil {
		return err
	}
	defer opened.Close()

	total := cmp.Or(r.Size, opened.total)
	switch {
	case opened.total > 0 && opened.total != total:
		return final{wrongSize(opened.total, total)}
	case r.Size == 0 && total > MaxSize:
		return final{overLimit(MaxSize)}
	}
	if err := CheckSpace(filepath.Dir(partial), total-have); err != nil {
		return final{err}
	}
	file, err := os.OpenFile(partial, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return final{err}
	}
	if err := file.Truncate(opened.start); err != nil {
		return final{errors.Join(err, file.Close())}
	}
	err = r.copy(ctx, file, opened, total)
	if failure := errors.Join(file.Sync(), file.Close()); failure != nil {
		return final{failure}
	}
	return err
}

func (r Request) copy(ctx context.Context, file io.WriterAt, from body, total int64) error {
	buffer := make([]byte, 128<<10)
	for done := from.start; ctx.Err() == nil; {
		count, err := from.Read(buffer)
		if limit := cmp.Or(total, MaxSize); done+int64(count) > limit {
			return final{fmt.Errorf("%w: it has more than %d bytes", ErrMismatch, limit)}
		}
		if _, err := file.WriteAt(buffer[:count], done); err != nil {
			return final{err}
		}
		done += int64(count)
		if r.Progress != nil && count > 0 {
			r.Progress(done, total)
		}
		switch ended := errors.Is(err, io.EOF); {
		case ended && done >= total:
			return nil
		case ended, errors.Is(err, io.ErrUnexpectedEOF):
			return fmt.Errorf("the connection ended after %s", plain.Bytes(done))
		case err != nil:
			return err
		}
	}
	return context.Cause(ctx)
}

// ValidDigest reports whether text is a SHA-256 in hexadecimal.
func ValidDigest(text string) bool {
	raw, err := hex.DecodeString(text)
	return err == nil && len(raw) == sha256.Size
}

// Digest is a file's SHA-256 in lower-case hexadecimal.
func Digest(path string) (string, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a regular file", path)
	}
	file, err := safefile.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return "", err
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}

// Verify returns ErrMismatch unless the file has the SHA-256.
func Verify(path, want string) error {
	got, err := Digest(path)
	if err == nil && !strings.EqualFold(got, want) {
		err = fmt.Errorf("%w: its SHA-256 is %s and should be %s", ErrMismatch, got, want)
	}
	return err
}

// CheckSpace returns ErrDiskFull if dir is known to have no room for size more bytes.
func CheckSpace(dir string, size int64) error {
	if free, err := proc.FreeDisk(dir); err == nil && free < size {
		return fault.Errorf("%w in %s: %s is needed and %s is free", ErrDiskFull, dir, plain.Bytes(size), plain.Bytes(free)).
			Fix("free some and try again")
	}
	return nil
}

// ExplainDiskFull gives a full disk the same words wherever it is met, and returns any other error as it is.
func ExplainDiskFull(err error, dir string) error {
	if IsDiskFull(err) && !errors.Is(err, ErrDiskFull) {
		return fault.Errorf("%w in %s", ErrDiskFull, dir).Fix("free some and try again")
	}
	return err
}

// IsDiskFull recognises ErrDiskFull, and each system's own ways of saying so.
func IsDiskFull(err error) bool {
	const handleDiskFull, diskFull = 39, 112 // Windows error codes
	code, _ := errors.AsType[syscall.Errno](err)
	return errors.Is(err, ErrDiskFull) || code == syscall.ENOSPC || code == syscall.EDQUOT ||
		(runtime.GOOS == "windows" && (code == handleDiskFull || code == diskFull))
}

func removeOtherParts(path, keep string) {
	dir, name := filepath.Split(path)
	entries, _ := os.ReadDir(filepath.Clean(dir))
	for _, entry := range entries {
		other := dir + entry.Name()
		if other != keep && len(other) == len(keep) && strings.HasPrefix(entry.Name(), name+".") && strings.HasSuffix(other, partialSuffix) {
			_ = os.Remove(other)
		}
	}
}

func wrongSize(got, want int64) error {
	return fmt.Errorf("%w: it has %d bytes and should have %d", ErrMismatch, got, want)
}

func overLimit(limit int64) error {
	return fmt.Errorf("it is over the limit of %s", plain.Bytes(limit))
}
