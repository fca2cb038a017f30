// Package modelfile reads GGUF files, and finds the models that files and folders hold. It changes nothing.
//
// The reader is our own because the libraries either take a quarter of a second for a header, or map the file,
// which crashes the process when a drive is unplugged.
package modelfile

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"os"
	"strings"
)

// These say what is wrong with a file, in words that follow its name.
var (
	ErrNotGGUF    = errors.New("is not a GGUF file")
	ErrIncomplete = errors.New("is incomplete or damaged")
	ErrNewer      = errors.New("has a GGUF version that gaiad does not know")
)

const (
	maxKeys       = 1 << 16
	maxText       = 1 << 10 // of a key, or of a value that is kept
	maxDimensions = 8
)

// The types of value that have no fixed width.
const typeString, typeArray = 8, 9

// widths are the bytes that each other type of value takes.
var widths = map[uint64]uint64{0: 1, 1: 1, 2: 2, 3: 2, 4: 4, 5: 4, 6: 4, 7: 1, 10: 8, 11: 8, 12: 8}

// Header is what a GGUF file says of itself.
type Header struct {
	Architecture string
	Type         string            // general.type, which older files lack
	Values       map[string]uint64 // every key; the value is 0 unless it is a single number

	// Only Read fills these in.
	Parameters   int64
	Quantization string
}

// Own returns one of the architecture's values, such as context_length.
func (h Header) Own(key string) (value uint64, found bool) {
	value, found = h.Values[h.Architecture+"."+key]
	return value, found
}

// Peek reads the keys that precede the vocabulary, which takes a few kilobytes.
func Peek(path string) (Header, error) { return read(path, false) }

// Read reads the whole header, and makes sure that every tensor is there.
func Read(path string) (Header, error) { return read(path, true) }

func read(path string, whole bool) (Header, error) {
	header := Header{Values: map[string]uint64{}}
	info, err := os.Stat(path)
	if err != nil {
		return header, err
	}
	if !info.Mode().IsRegular() { // opening a pipe would block
		return header, ErrNotGGUF
	}
	file, err := os.Open(path)
	if err != nil {
		return header, err
	}
	defer file.Close()
	r := &reader{from: bufio.NewReaderSize(file, 16<<10), size: uint64(info.Size())}
	if string(r.take(4)) != "GGUF" {
		return header, ErrNotGGUF
	}
	if version := r.number(4); r.err == nil && version != 2 && version != 3 {
		return header, ErrNewer
	}
	tensors, keys := r.number(8), r.number(8)
	r.require(keys <= maxKeys)
	for ; keys > 0 && r.err == nil; keys-- {
		key, kind := r.text(), r.number(4)
		if !whole && kind == typeArray && header.Architecture != "" && strings.HasPrefix(key, "tokenizer.") {
			break
		}
		header.readValue(r, key, kind)
	}
	if whole {
		header.readTensors(r, tensors)
	}
	return header, r.err
}

func (h *Header) readValue(r *reader, key string, kind uint64) {
	h.Values[key] = 0
	switch {
	case kind == typeString && key == "general.architecture":
		h.Architecture = r.text()
	case kind == typeString && key == "general.type":
		h.Type = r.text()
	case kind == typeString:
		r.skipValues(kind, 1)
	case kind == typeArray:
		r.skipValues(r.number(4), r.number(8))
	default:
		r.require(widths[kind] > 0)
		h.Values[key] = r.number(widths[kind])
	}
}

func (h *Header) readTensors(r *reader, count uint64) {
	var end, largest uint64
	for ; count > 0 && r.err == nil; count-- {
		r.skipValues(typeString, 1)
		weights, dimensions := uint64(1), r.number(4)
		r.require(dimensions <= maxDimensions)
		for ; dimensions > 0 && r.err == nil; dimensions-- {
			length := r.number(8)
			r.require(length <= math.MaxUint64>>16/max(weights, 1))
			weights *= length
		}
		encoding, offset := encodings[r.number(4)], r.number(8)
		r.require(offset <= r.size)
		end = max(end, offset+weights/max(encoding.weights, 1)*encoding.bytes)
		h.Parameters += int64(weights)
		if weights > largest {
			largest, h.Quantization = weights, encoding.name
		}
	}
	if fileType, found := h.Values["general.file_type"]; found {
		h.Quantization = cmp.Or(fileTypes[fileType], h.Quantization)
	}
	alignment := min(cmp.Or(h.Values["general.alignment"], 32), math.MaxUint32)
	start := (r.at + alignment - 1) / alignment * alignment
	r.require(end == 0 || start+end <= r.size)
}

// reader keeps its first error, after which all that it reads is empty.
type reader struct {
	from     *bufio.Reader
	at, size uint64
	err      error
}

func (r *reader) require(sound bool) {
	if !sound && r.err == nil {
		r.err = ErrIncomplete
	}
}

func (r *reader) skip(count uint64) {
	r.require(count <= r.size-r.at)
	if r.err != nil {
		return
	}
	_, r.err = r.from.Discard(int(count))
	r.at += count
	if errors.Is(r.err, io.EOF) {
		r.err = ErrIncomplete
	}
}

// take's result is valid until the next read.
func (r *reader) take(count uint64) []byte {
	r.require(count <= maxText)
	if r.err != nil {
		return nil
	}
	taken, _ := r.from.Peek(int(count)) // skip meets the same error
	r.skip(count)
	return taken
}

func (r *reader) number(width uint64) uint64 {
	var padded [8]byte
	copy(padded[:], r.take(width))
	return binary.LittleEndian.Uint64(padded[:])
}

func (r *reader) text() string { return string(r.take(r.number(8))) }

func (r *reader) skipValues(kind, count uint64) {
	if kind != typeString {
		r.require(widths[kind] > 0 && count <= r.size)
		r.skip(count * widths[kind])
		return
	}
	for ; count > 0 && r.err == nil; count-- {
		r.skip(r.number(8))
	}
}
