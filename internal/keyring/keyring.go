// Package keyring keeps secrets exactly where and how GAIA's Python code does, so that either can read
// what the other wrote: in the system's credential store, and in GAIA's vault where there is one.
// It never falls back to a plain file.
package keyring

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/sync/semaphore"

	"gaiad/internal/gaiapkg"
	"gaiad/internal/home"
	"gaiad/internal/version"
)

const (
	// MaxValue is the size of the largest secret, in bytes.
	MaxValue = 64 << 10

	service = "gaia.connections"
)

// Every error of a Store is one of these, unless the value is unfit or the context ended.
var (
	ErrNotFound    = errors.New("nothing is stored under that name")
	ErrUnavailable = errors.New("the system's credential store cannot be used")
)

// items is one system's credential store. get and remove return ErrNotFound for a missing name.
type items interface {
	get(name string) (string, error)
	set(name, value string) error
	remove(name string) error
	close()
}

// Store holds the secrets of the OS user, which all of their GAIA homes share.
type Store struct {
	paths home.Paths
	open  func(context.Context) (items, error)
}

// For returns the store of the user that paths names. It opens nothing yet.
func For(paths home.Paths) Store { return Store{paths, open} }

// Get returns the secret stored under name. One with a missing or damaged piece is not found.
func (s Store) Get(ctx context.Context, name string) (value string, err error) {
	err = s.use(ctx, func(open session) error {
		value, err = open.get(name)
		return err
	})
	return value, err
}

// Set stores a secret that a person gave.
func (s Store) Set(ctx context.Context, name, value string) error {
	if err := checkValue(value); err != nil {
		return err
	}
	return s.use(ctx, func(open session) error {
		if err := open.write(name, value); err != nil {
			return err
		}
		if err := open.mirror(name, value); err != nil {
			return err
		}
		_, err := open.eraseFormer(name)
		return err
	})
}

// Replace changes a secret if it is still previous, and reports whether it was. It is for changes that
// no person asked for, and so leaves alone the item behind a vault entry, which could raise a dialog.
func (s Store) Replace(ctx context.Context, name, previous, next string) (replaced bool, err error) {
	if err := checkValue(next); err != nil {
		return false, err
	}
	err = s.use(ctx, func(open session) error {
		current, err := open.read(name)
		if err != nil || current != previous {
			return unlessNotFound(err)
		}
		replaced = true
		return open.write(name, next)
	})
	return replaced && err == nil, err
}

// Delete removes a secret, and reports whether there was one.
func (s Store) Delete(ctx context.Context, name string) (removed bool, err error) {
	err = s.use(ctx, func(open session) error {
		hadFormer, err := open.eraseFormer(name)
		if err != nil {
			return err
		}
		had, err := open.erase(name)
		removed = had || hadFormer
		return err
	})
	return removed && err == nil, err
}

func checkValue(value string) error {
	if value == "" || len(value) > MaxValue || !utf8.ValidString(value) {
		return fmt.Errorf("a secret must be UTF-8 text of 1 to %d bytes", MaxValue)
	}
	return nil
}

func unlessNotFound(err error) error {
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

// gaiaPredates reports whether the installed GAIA is older than a release. Without one, it is not.
func (s Store) gaiaPredates(release string) bool {
	installed := gaiapkg.Find(s.paths).Version
	return installed != "" && version.Compare(installed, release) < 0
}

func (s Store) chunkMark() string {
	if s.gaiaPredates(markV2Since) {
		return markV1
	}
	return markV2
}

// turn lets one operation run at a time, so that none sees half of another's pieces.
var turn = semaphore.NewWeighted(1)

func (s Store) use(caller context.Context, operation func(session) error) error {
	if backend := os.Getenv("PYTHON_KEYRING_BACKEND"); turnsOff(backend) {
		return fmt.Errorf("%w: PYTHON_KEYRING_BACKEND is %s", ErrUnavailable, backend)
	}
	if err := context.Cause(caller); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(caller, callTimeout)
	defer cancel()
	err := s.inTurn(ctx, operation)
	switch {
	case err == nil, errors.Is(err, ErrNotFound):
		return err
	case caller.Err() != nil:
		return context.Cause(caller)
	case ctx.Err() != nil:
		return fmt.Errorf("%w: it did not answer within %s, and may be locked", ErrUnavailable, callTimeout)
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}

func (s Store) inTurn(ctx context.Context, operation func(session) error) error {
	if err := turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer turn.Release(1)
	system, err := s.open(ctx)
	if err != nil {
		return err
	}
	defer system.close()
	split := chunked{system, s.chunkMark}
	return operation(session{split, vault{ctx, s.paths.Vault, split}})
}

// turnsOff recognises GAIA's words for no store, and Python's backends that are none or a file.
func turnsOff(backend string) bool {
	backend = strings.ToLower(strings.TrimSpace(backend))
	none := []string{"null", "none", "off", "disabled", "keyring.backends.null.keyring", "keyring.backends.fail.keyring"}
	return slices.Contains(none, backend) || strings.HasPrefix(backend, "keyrings.")
}
