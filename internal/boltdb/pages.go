package boltdb

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"os"
)

// bbolt trusts every page but its two headers. A wrong count or a loop of pages makes it exhaust
// memory or its stack, which no recover can catch, and its own Check does the same. So this file
// follows the page structure with plain reads before bbolt is let near it.

const (
	magic       = 0xED0CDAED
	pageHeader  = 16 // id, kind, count, overflow
	elementSize = 16
	bucketSize  = 16 // root page, sequence
	headerSize  = pageHeader + 64

	branchPage, leafPage, freelistPage = 0x01, 0x02, 0x10
	bucketElement                      = 0x01
	longFreelist                       = 0xFFFF // the count is in the first entry
)

var native = binary.NativeEndian

// Corruption is damage that a check has found. A transaction that finds some panics with it.
type Corruption string

func (f Corruption) Error() string { return string(f) }

func corruptf(format string, args ...any) error { return Corruption(fmt.Sprintf(format, args...)) }

type header struct {
	pageSize, root, freelist, pages, transaction uint64

	newerMayBeCorrupt bool // the other header is corrupt, and does not claim to be the older
}

// readHeader returns the header that bbolt uses: the later of those that are intact.
func readHeader(file *os.File) (header, error) {
	first, err := headerAt(file, 0)
	if err != nil {
		return first, err
	}
	offset := first.pageSize
	if offset == 0 {
		offset = uint64(os.Getpagesize())
	}
	latest, err := headerAt(file, offset)
	if err != nil {
		return latest, err
	}
	other := first
	if latest.pageSize == 0 || (first.pageSize != 0 && first.transaction >= latest.transaction) {
		latest, other = first, latest
	}
	latest.newerMayBeCorrupt = other.pageSize == 0 && other.transaction != latest.transaction-1
	info, err := file.Stat()
	switch {
	case err != nil:
		return latest, err
	case latest.pageSize == 0:
		return latest, Corruption("it has no valid header")
	case uint64(info.Size())/latest.pageSize < latest.pages:
		return latest, corruptf("it is cut short, at %d of %d bytes", info.Size(), latest.pages*latest.pageSize)
	}
	return latest, nil
}

// headerAt returns only the transaction of a header that is not intact.
func headerAt(file *os.File, offset uint64) (header, error) {
	var page [headerSize]byte
	if _, err := file.ReadAt(page[:], int64(offset)); err != nil && !errors.Is(err, io.EOF) {
		return header{}, err
	}
	fields, sum := page[pageHeader:], fnv.New64a()
	_, _ = sum.Write(fields[:56])
	if native.Uint32(fields) != magic || native.Uint64(fields[56:]) != sum.Sum64() || native.Uint32(fields[8:]) < headerSize {
		return header{transaction: native.Uint64(fields[48:])}, nil
	}
	return header{
		pageSize: uint64(native.Uint32(fields[8:])), root: native.Uint64(fields[16:]), freelist: native.Uint64(fields[32:]),
		pages: native.Uint64(fields[40:]), transaction: native.Uint64(fields[48:]),
	}, nil
}

// pageChecker requires each page to be in the tree or free, exactly once.
type pageChecker struct {
	header
	file    *os.File
	seen    []bool
	pending []uint64 // pages of the tree that are still to be read
	buffer  []byte
}

func checkPages(file *os.File, head header) error {
	s := pageChecker{header: head, file: file, seen: make([]bool, head.pages), pending: []uint64{head.root}}
	if err := s.checkFreelist(); err != nil {
		return err
	}
	for len(s.pending) > 0 {
		id := s.pending[len(s.pending)-1]
		s.pending = s.pending[:len(s.pending)-1]
		page, err := s.read(id)
		if err != nil {
			return err
		}
		if !s.checkNode(page) {
			return corruptf("page %d is malformed", id)
		}
	}
	for id := uint64(2); id < s.pages; id++ {
		if !s.seen[id] {
			return corruptf("page %d is lost", id)
		}
	}
	return nil
}

func (s *pageChecker) markSeen(id uint64) error {
	if id < 2 || id >= s.pages || s.seen[id] {
		return corruptf("page %d is out of range or used twice", id)
	}
	s.seen[id] = true
	return nil
}

// read claims a page and its overflow, and returns them until the next call.
func (s *pageChecker) read(id uint64) ([]byte, error) {
	if err := s.markSeen(id); err != nil {
		return nil, err
	}
	page, err := s.load(id, 1)
	if err != nil {
		return nil, err
	}
	if native.Uint64(page) != id {
		return nil, corruptf("page %d has been overwritten", id)
	}
	overflow := uint64(native.Uint32(page[12:]))
	if overflow == 0 {
		return page, nil
	}
	for i := range overflow {
		if err := s.markSeen(id + 1 + i); err != nil {
			return nil, err
		}
	}
	return s.load(id, 1+overflow)
}

func (s *pageChecker) load(id, count uint64) ([]byte, error) {
	size := count * s.pageSize
	if uint64(len(s.buffer)) < size {
		s.buffer = make([]byte, size)
	}
	_, err := s.file.ReadAt(s.buffer[:size], int64(id*s.pageSize))
	return s.buffer[:size], err
}

func (s *pageChecker) checkFreelist() error {
	page, err := s.read(s.freelist)
	if err != nil {
		return err
	}
	count, entries := uint64(native.Uint16(page[10:])), page[pageHeader:]
	if count == longFreelist {
		count, entries = native.Uint64(entries), entries[8:]
	}
	if native.Uint16(page[8:]) != freelistPage || count > uint64(len(entries)/8) {
		return Corruption("its list of free pages is malformed")
	}
	for i := range count {
		if err := s.markSeen(native.Uint64(entries[8*i:])); err != nil {
			return err
		}
	}
	return nil
}

// checkNode reports whether a page's elements lie within it, and queues the pages that they name.
func (s *pageChecker) checkNode(page []byte) bool {
	if len(page) < pageHeader {
		return false
	}
	kind, count := native.Uint16(page[8:]), int(native.Uint16(page[10:]))
	if pageHeader+count*elementSize > len(page) || (kind != leafPage && (kind != branchPage || count == 0)) {
		return false
	}
	for i := range count {
		element := page[pageHeader+i*elementSize:]
		field := func(n int) uint64 { return uint64(native.Uint32(element[4*n:])) }
		if kind == branchPage {
			if field(0)+field(1) > uint64(len(element)) {
				return false
			}
			s.pending = append(s.pending, native.Uint64(element[8:]))
			continue
		}
		start := field(1) + field(2)
		end := start + field(3)
		if end > uint64(len(element)) || (field(0)&bucketElement != 0 && !s.checkBucket(element[start:end])) {
			return false
		}
	}
	return true
}

func (s *pageChecker) checkBucket(value []byte) bool {
	if len(value) < bucketSize {
		return false
	}
	if root := native.Uint64(value); root != 0 {
		s.pending = append(s.pending, root)
		return true
	}
	return s.checkNode(value[bucketSize:]) // a small bucket is kept inline
}
