package keyring

import (
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
)

const (
	chunkLength = 1024 // characters
	maxChunks   = 1024

	// A header begins with one of these marks. GAIA before markV2Since takes the second for the secret.
	markV1      = "\x00gaia-chunked\x00"
	markV2      = "gaia-chunked-v2:"
	markV2Since = "0.25.4"
)

// chunked splits a long value into name#0, name#1 and so on, with a header under name itself.
type chunked struct {
	items
	mark func() string // of the headers that it writes
}

func piece(name string, index int) string { return name + "#" + strconv.Itoa(index) }

func checksum(value string) string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(value))) }

// parseHeader returns a count of 0 for a header that is damaged. Old ones have no checksum.
func parseHeader(stored string) (count int, sum string, isHeader bool) {
	header, isHeader := strings.CutPrefix(stored, markV2)
	if !isHeader {
		header, isHeader = strings.CutPrefix(stored, markV1)
	}
	digits, sum, _ := strings.Cut(header, ":")
	count, _ = strconv.Atoi(digits)
	if !isHeader || count < 0 || count > maxChunks {
		count = 0
	}
	return count, sum, isHeader
}

func (s chunked) read(name string) (string, error) {
	stored, err := s.get(name)
	if err != nil {
		return "", err
	}
	if stored == "" { // what Python leaves of a header with a NUL on macOS
		return "", ErrNotFound
	}
	count, sum, isHeader := parseHeader(stored)
	if !isHeader {
		return stored, nil
	}
	pieces := make([]string, count)
	for i := range pieces {
		pieces[i], err = s.get(piece(name, i))
		if err != nil {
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
	_, _, looksLikeHeader := parseHeader(value)
	if chars := []rune(value); len(chars) > chunkLength || looksLikeHeader {
		for chunk := range slices.Chunk(chars, chunkLength) {
			if err := s.set(piece(name, count), string(chunk)); err != nil {
				return err
			}
			count++
		}
		stored = s.mark() + strconv.Itoa(count) + ":" + checksum(value)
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
