// Package keyring keeps secrets in the system's credential store, exactly where and how GAIA's
// Python code does, so that either can read what the other wrote. It never falls back to a file.
package keyring

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

const (
	// MaxValue is the size of the largest secret, in bytes.
	MaxValue = 64 << 10

	service     = "gaia.connections"
	chunkLength = 1024 // characters
	chunkMark   = "\x00gaia-chunked\x00"
	maxChunks   = 1024

	// patience leaves a person time to answer the system's question about unlocking.
	patience = 30 * time.Second
)

// Every error of Get, Set and Delete is one of these, unless the value is unfit or the context ended.
var (
	ErrNotFound    = errors.New("nothing is stored under that name")
	ErrUnavailable = errors.New("the system's credential store cannot be used")
)

// store is one system's credential store. get and remove return ErrNotFound for a missing name.
type store interface {
	get(name string) (string, error)
	set(name, value string) error
	remove(name string) error
	close()
}

// Get returns the secret stored under name. One with a missing or damaged piece is not found.
func Get(ctx context.Context, name string) (value string, err error) {
	err = use(ctx, func(s chunked) error {
		value, err = s.read(name)
		return err
	})
	return value, err
}

// Set stores a secret, and reads it back to be sure.
func Set(ctx context.Context, name, value string) error {
	if len(value) > MaxValue || !utf8.ValidString(value) {
		return fmt.Errorf("a secret must be UTF-8 text of at most %d bytes", MaxValue)
	}
	return use(ctx, func(s chunked) error { return s.write(name, value) })
}

// Delete removes a secret, and reports whether there was one.
func Delete(ctx context.Context, name string) (removed bool, err error) {
	err = use(ctx, func(s chunked) error { return s.erase(name) })
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

// turn lets one operation run at a time, so that none sees half of another's pieces.
var turn = make(chan struct{}, 1)

func use(caller context.Context, operation func(chunked) error) error {
	if backend := os.Getenv("PYTHON_KEYRING_BACKEND"); turnsOff(backend) {
		return fmt.Errorf("%w: PYTHON_KEYRING_BACKEND is %s", ErrUnavailable, backend)
	}
	if err := context.Cause(caller); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(caller, patience)
	defer cancel()
	err := inTurn(ctx, operation)
	switch {
	case err == nil, errors.Is(err, ErrNotFound):
		return err
	case caller.Err() != nil:
		return context.Cause(caller)
	case ctx.Err() != nil:
		return fmt.Errorf("%w: it did not answer within %s, and may be locked", ErrUnavailable, patience)
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}

func inTurn(ctx context.Context, operation func(chunked) error) error {
	select {
	case turn <- struct{}{}:
		defer func() { <-turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	system, err := open(ctx)
	if err != nil {
		return err
	}
	defer system.close()
	return operation(chunked{system})
}

// turnsOff recognises GAIA's words for no store, and Python's backends that are none or a file.
func turnsOff(backend string) bool {
	backend = strings.ToLower(strings.TrimSpace(backend))
	return slices.Contains([]string{"null", "none", "off", "disabled", "keyring.backends.null.keyring", "keyring.backends.fail.keyring"}, backend) ||
		strings.HasPrefix(backend, "keyrings.")
}

// chunked splits a long value into name#0, name#1 and so on, with a header under name itself.
type chunked struct{ store }

func piece(name string, index int) string { return name + "#" + strconv.Itoa(index) }

func checksum(value string) string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(value))) }

// parseHeader returns a count of 0 for a header that is damaged. Old ones have no checksum.
func parseHeader(stored string) (count int, sum string, isHeader bool) {
	header, isHeader := strings.CutPrefix(stored, chunkMark)
	digits, sum, _ := strings.Cut(header, ":")
	if count, _ = strconv.Atoi(digits); !isHeader || count < 0 || count > maxChunks {
		count = 0
	}
	return count, sum, isHeader
}

func (s chunked) read(name string) (string, error) {
	stored, err := s.get(name)
	count, sum, isHeader := parseHeader(stored)
	if err != nil || !isHeader {
		return stored, err
	}
	pieces := make([]string, count)
	for i := range pieces {
		if pieces[i], err = s.get(piece(name, i)); err != nil {
			return "", err
		}
	}
	value := strings.Join(pieces, "")
	if count == 0 || (sum != "" && !strings.EqualFold(sum, checksum(value))) {
		return "", ErrNotFound
	}
	return value, nil
}

func (s chunked) write(name, value string) error {
	earlier := s.countPieces(name)
	stored, count := value, 0
	if chars := []rune(value); len(chars) > chunkLength || strings.HasPrefix(value, chunkMark) {
		for chunk := range slices.Chunk(chars, chunkLength) {
			if err := s.set(piece(name, count), string(chunk)); err != nil {
				return err
			}
			count++
		}
		stored = chunkMark + strconv.Itoa(count) + ":" + checksum(value)
	}
	if err := s.set(name, stored); err != nil {
		return err
	}
	kept, err := s.read(name)
	if errors.Is(err, ErrNotFound) || (err == nil && kept != value) {
		err = errors.New("it accepted the secret but did not keep it")
	}
	if err != nil {
		return err
	}
	return s.removePieces(name, count, earlier)
}

func (s chunked) erase(name string) error {
	if err := s.removePieces(name, 0, s.countPieces(name)); err != nil {
		return err
	}
	return s.remove(name)
}

func (s chunked) countPieces(name string) int {
	stored, _ := s.get(name) // a store that fails does so again in the next step
	count, _, _ := parseHeader(stored)
	return count
}

// removePieces goes on past the known ones for as long as it finds some, which a crash may have left.
func (s chunked) removePieces(name string, from, known int) error {
	for i := from; i < maxChunks; i++ {
		err := s.remove(piece(name, i))
		if missing := errors.Is(err, ErrNotFound); missing && i >= known {
			break
		} else if err != nil && !missing {
			return err
		}
	}
	return nil
}
