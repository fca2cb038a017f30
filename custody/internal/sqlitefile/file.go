// Package sqlitefile reads the tables of a SQLite database and its write-ahead log, and writes nothing.
// SQLite itself would add to the size and memory of every gaiad process for one import: see docs/custody.md.
// The format is that of https://www.sqlite.org/fileformat2.html.
package sqlitefile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"

	"gaiad/internal/safefile"
)

const (
	fileHeader  = 100
	logHeader   = 32
	frameHeader = 24
	logMagic    = 0x377f0682 // plus 1 if the checksums are big-endian
)

var (
	big          = binary.BigEndian
	errMalformed = errors.New("the database is malformed")
)

// File is a database that nothing is writing to.
type File struct {
	main, log        *os.File
	pageSize, usable int
	logged           map[uint32]int64 // where the log has the last committed version of a page
}

// Open also opens path-wal, if there is one.
func Open(path string) (*File, error) {
	main, err := safefile.Open(path)
	if err != nil {
		return nil, err
	}
	f := &File{main: main, logged: map[uint32]int64{}}
	if f.log, err = safefile.Open(path + "-wal"); err == nil {
		err = f.readLog()
	}
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		err = f.readHeader()
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// Close closes both files.
func (f *File) Close() {
	_ = f.main.Close()
	_ = f.log.Close()
}

func validPageSize(size int) bool { return size >= 512 && size <= 1<<16 && size&(size-1) == 0 }

// readLog stops, as SQLite does, at the first frame that is torn or is left from before a checkpoint.
func (f *File) readLog() error {
	header := make([]byte, logHeader)
	if _, err := f.log.ReadAt(header, 0); err != nil {
		return unlessEOF(err)
	}
	sum := checksum{order: binary.LittleEndian}
	if big.Uint32(header) == logMagic+1 {
		sum.order = big
	}
	size := int(big.Uint32(header[8:]))
	if sum.add(header[:24]); big.Uint32(header)&^1 != logMagic || !validPageSize(size) || !sum.is(header[24:]) {
		return nil
	}
	frame, pending := make([]byte, frameHeader+size), map[uint32]int64{}
	for offset := int64(logHeader); ; offset += int64(len(frame)) {
		if _, err := f.log.ReadAt(frame, offset); err != nil {
			return unlessEOF(err)
		}
		sum.add(frame[:8])
		if sum.add(frame[frameHeader:]); !bytes.Equal(frame[8:16], header[16:24]) || !sum.is(frame[16:]) {
			return nil
		}
		pending[big.Uint32(frame)] = offset + frameHeader
		if commits := big.Uint32(frame[4:]) != 0; commits {
			maps.Copy(f.logged, pending)
			clear(pending)
		}
	}
}

type checksum struct {
	order binary.ByteOrder
	a, b  uint32
}

func (c *checksum) add(data []byte) {
	for ; len(data) > 0; data = data[8:] {
		c.a += c.order.Uint32(data) + c.b
		c.b += c.order.Uint32(data[4:]) + c.a
	}
}

func (c *checksum) is(stored []byte) bool {
	return big.Uint32(stored) == c.a && big.Uint32(stored[4:]) == c.b
}

func unlessEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// readHeader leaves pageSize 0 for an empty file, which is a database without tables.
func (f *File) readHeader() error {
	header := make([]byte, fileHeader)
	read, err := f.readPage(header, 1)
	if unlessEOF(err) != nil || read == 0 {
		return unlessEOF(err)
	}
	if f.pageSize = int(big.Uint16(header[16:])); f.pageSize == 1 {
		f.pageSize = 1 << 16
	}
	f.usable = f.pageSize - int(header[20])
	switch {
	case !bytes.HasPrefix(header, []byte("SQLite format 3\x00")) || !validPageSize(f.pageSize) || f.usable < 480:
		return errors.New("it is not a SQLite database")
	case big.Uint32(header[56:]) > 1:
		return errors.New("its text is not UTF-8")
	}
	return nil
}

func (f *File) readPage(into []byte, number uint32) (int, error) {
	if offset, found := f.logged[number]; found {
		return f.log.ReadAt(into, offset)
	}
	return f.main.ReadAt(into, int64(number-1)*int64(f.pageSize))
}

// page returns the usable part of a page.
func (f *File) page(number uint32) ([]byte, error) {
	page := make([]byte, f.usable)
	_, err := f.readPage(page, number)
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("%w: page %d is missing", errMalformed, number)
	}
	return page, err
}
