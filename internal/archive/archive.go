// Package archive unpacks zip, tar and tar.gz files, and refuses any that would reach outside their folder.
package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"gaiad/internal/plain"
)

// The limits that apply where Options names none.
const (
	MaxBytes   = 16 << 30
	MaxMembers = 100_000

	maxName = 1024
)

// Options say what an archive may hold.
type Options struct {
	Links      bool // allow a tar's links, if they stay inside. A zip's are always refused
	Unwrap     bool // if one folder wraps everything, treat that as the top
	MaxBytes   int64
	MaxMembers int
}

// Unpack creates dir, fills it from the archive and returns the top folder, which is dir unless
// it was unwrapped. The format is read from the content. After an error, dir is gone again.
func Unpack(ctx context.Context, file, dir string, options Options) (top string, err error) {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return "", err
	}
	options.MaxBytes, options.MaxMembers = cmp.Or(options.MaxBytes, MaxBytes), cmp.Or(options.MaxMembers, MaxMembers)
	top, err = (&unpacker{Options: options}).run(ctx, file, dir)
	if err != nil {
		_ = os.RemoveAll(dir)
		return "", fmt.Errorf("cannot unpack %s: %w", filepath.Base(file), err)
	}
	return top, nil
}

type unpacker struct {
	Options
	root      *os.Root
	bytes     int64
	members   int
	linkToTop string // a link that climbs to the very top, and so out of a wrapping folder
}

var errOutside = errors.New("leads outside the folder")

func (u *unpacker) run(ctx context.Context, file, dir string) (top string, err error) {
	u.root, err = os.OpenRoot(dir)
	if err != nil {
		return "", err
	}
	defer u.root.Close()
	err = eachMember(file, func(m member) error {
		u.members++
		if u.members > u.MaxMembers {
			return fmt.Errorf("it has more than %d members", u.MaxMembers)
		}
		if err := u.add(m); err != nil {
			return fmt.Errorf("member %q: %w", plain.Cut(m.name, 200), err)
		}
		return context.Cause(ctx)
	})
	if err != nil || !u.Unwrap {
		return dir, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil || len(entries) != 1 || !entries[0].IsDir() {
		return dir, err
	}
	if u.linkToTop != "" {
		return "", fmt.Errorf("member %q: %w", u.linkToTop, errOutside)
	}
	return filepath.Join(dir, entries[0].Name()), nil
}

func (u *unpacker) add(m member) error {
	name, err := localName(m.name)
	if err != nil {
		return err
	}
	if m.kind == folder {
		return u.makeFolders(name)
	}
	if err := u.makeFolders(path.Dir(name)); err != nil {
		return err
	}
	switch {
	case m.kind == regular:
		return u.write(name, m)
	case m.kind == special:
		return errors.New("only files and folders are allowed")
	case !u.Links:
		return errors.New("links are not allowed")
	case m.kind == hardLink:
		return u.hardLink(name, m.target)
	}
	return u.symlink(name, m.target)
}

// localName applies Windows' rules for separators and drives everywhere, so that an archive is
// refused on every system or on none.
func localName(name string) (string, error) {
	if len(name) > maxName {
		return "", fmt.Errorf("the name is over %d bytes long", maxName)
	}
	name = strings.ReplaceAll(name, `\`, "/")
	if !filepath.IsLocal(name) || strings.Index(name, ":") == 1 || slices.Contains(strings.Split(name, "/"), "..") {
		return "", errOutside
	}
	return path.Clean(name), nil
}

// makeFolders refuses to pass through a link, so that a member's name shows how deep it really lies.
func (u *unpacker) makeFolders(name string) error {
	if name == "." {
		return nil
	}
	if err := u.makeFolders(path.Dir(name)); err != nil {
		return err
	}
	info, err := u.root.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return u.root.Mkdir(name, 0o755)
	}
	if err == nil && !info.IsDir() {
		err = fmt.Errorf("%q is a file or a link, not a folder", name)
	}
	return err
}

func (u *unpacker) write(name string, m member) error {
	// Of the stored mode only the execute bits count: never setuid, and never writable by others.
	file, err := u.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644|m.mode&0o111)
	if err != nil {
		return err
	}
	written, err := io.Copy(file, io.LimitReader(m.content, u.MaxBytes-u.bytes+1))
	u.bytes += written
	if u.bytes > u.MaxBytes {
		err = fmt.Errorf("the archive unpacks to more than %s", plain.Bytes(u.MaxBytes))
	}
	if err == nil {
		err = file.Sync() // callers rename the folder into place and then trust it
	}
	return errors.Join(err, file.Close())
}

func (u *unpacker) hardLink(name, target string) error {
	target, err := localName(target)
	if err != nil {
		return err
	}
	if info, err := u.root.Lstat(target); err != nil || !info.Mode().IsRegular() {
		return errors.New("a hard link must name an earlier file")
	}
	return u.root.Link(target, name)
}

// symlink allows ".." only at the start of a target. Those steps climb real folders, and every
// later one goes down or through a link that has passed this same check.
func (u *unpacker) symlink(name, target string) error {
	depth, rest := strings.Count(name, "/"), target
	for strings.HasPrefix(rest+"/", "../") {
		depth, rest = depth-1, strings.TrimPrefix(rest[2:], "/")
	}
	if _, err := localName(cmp.Or(rest, ".")); err != nil || depth < 0 {
		return errOutside
	}
	if depth == 0 {
		u.linkToTop = name
	}
	return u.root.Symlink(filepath.FromSlash(target), name)
}
