package logfile

import (
	"bytes"
	"context"
	"io"
	"os"
	"strings"
	"time"

	"gaiad/internal/clock"
	"gaiad/internal/safefile"
)

// Tail returns up to the last limit bytes of a log, or "" if it cannot be read.
func Tail(path string, limit int64) string {
	text, _ := readFrom(path, max(0, safefile.Size(path)-limit))
	return strings.ToValidUTF8(string(text), "")
}

// LastLines returns the last count lines of a log, and the offset at which Follow can go on.
func LastLines(path string, count int) (lines []byte, end int64, err error) {
	offset := max(0, safefile.Size(path)-MaxSize)
	text, err := readFrom(path, offset)
	if err != nil {
		return nil, 0, err
	}
	start := len(text)
	for ; count > 0 && start > 0; count-- {
		start = bytes.LastIndexByte(text[:start-1], '\n') + 1
	}
	return text[start:], offset + int64(len(text)), nil
}

// LinesAfter returns the whole lines that follow offset, and the offset of the next. After a rotation it starts again.
func LinesAfter(path string, offset int64) (lines string, next int64) {
	size := safefile.Size(path)
	if size == offset {
		return "", offset
	}
	if size < offset {
		offset = 0
	}
	offset = max(offset, size-MaxSize)
	text, _ := readFrom(path, offset)
	text = text[:bytes.LastIndexByte(text, '\n')+1]
	return string(text), offset + int64(len(text))
}

// Follow passes on what is added to a log after offset, until ctx ends. It survives a rotation,
// and moves to another file when path names one, as it does after an agent restarts.
func Follow(ctx context.Context, path func() string, offset int64, emit func([]byte)) {
	for current := path(); ; {
		if next := path(); next != current || safefile.Size(current) < offset {
			current, offset = next, 0
		}
		if text, _ := readFrom(current, offset); len(text) > 0 {
			emit(text)
			offset += int64(len(text))
		}
		if clock.Sleep(ctx, 200*time.Millisecond) != nil {
			return
		}
	}
}

func readFrom(path string, offset int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.NewSectionReader(file, offset, MaxSize))
}
