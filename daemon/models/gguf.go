package models

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"math"
)

var (
	errNotGGUF    = errors.New("is not a GGUF file")
	errIncomplete = errors.New("is incomplete or damaged")
)

// The types of metadata whose length varies.
const ggufString, ggufArray = 8, 9

// ggufLengths has the bytes of each other type.
var ggufLengths = [...]uint64{1, 1, 2, 2, 4, 4, 4, 1, 10: 8, 8, 8}

// checkGGUF refuses the part of a model that an interrupted download leaves, of which Lemonade would only
// say that llama-server failed. It misses a cut inside the last tensor, whose length the header does not give.
func checkGGUF(file io.ReaderAt, size int64) error {
	header := ggufHeader{in: bufio.NewReader(io.NewSectionReader(file, 0, size)), left: uint64(size)}
	if magic, _ := header.in.Peek(4); string(magic) != "GGUF" {
		return errNotGGUF
	}
	header.skip(4)
	if version := header.number(4); header.err == nil && version != 2 && version != 3 {
		return nil // its layout is unknown, so llama-server must judge it
	}
	tensors, keys := header.number(8), header.number(8)
	for ; keys > 0 && header.err == nil; keys-- {
		header.skipValues(ggufString, 1)
		if kind := header.number(4); kind == ggufArray {
			header.skipValues(header.number(4), header.number(8))
		} else {
			header.skipValues(kind, 1)
		}
	}
	var lastOffset uint64
	for ; tensors > 0 && header.err == nil; tensors-- {
		header.skipValues(ggufString, 1)
		header.skip(8*header.number(4) + 4) // its shape and type
		lastOffset = max(lastOffset, header.number(8))
	}
	if lastOffset > header.left {
		header.fail(errIncomplete)
	}
	return header.err
}

// ggufHeader reads nothing after its first failure.
type ggufHeader struct {
	in   *bufio.Reader
	left uint64 // bytes of the file
	err  error
}

func (h *ggufHeader) fail(err error) {
	if h.err == nil {
		h.err = err
	}
}

func (h *ggufHeader) skip(length uint64) {
	if length > min(h.left, math.MaxInt) {
		h.fail(errIncomplete)
	}
	if h.err == nil {
		_, h.err = h.in.Discard(int(length))
		h.left -= length
	}
}

func (h *ggufHeader) number(length int) uint64 {
	var padded [8]byte
	bytes, _ := h.in.Peek(length) // skip meets the same failure
	copy(padded[:], bytes)
	h.skip(uint64(length))
	return binary.LittleEndian.Uint64(padded[:])
}

func (h *ggufHeader) skipValues(kind, count uint64) {
	switch {
	case kind == ggufString:
		for ; count > 0 && h.err == nil; count-- {
			h.skip(h.number(8))
		}
	case kind == ggufArray, kind >= uint64(len(ggufLengths)), count > h.left:
		h.fail(errIncomplete)
	default:
		h.skip(count * ggufLengths[kind])
	}
}
