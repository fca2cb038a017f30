// Package logfile caps and reads logs. It rotates by copying and truncating, since other
// processes hold these files open: a rename would leave them writing to the old one, or fail on Windows.
package logfile

import (
	"context"
	"io"
	"os"
	"sync"
	"time"

	"gaiad/internal/clock"
	"gaiad/internal/safefile"
)

// MaxSize is the size at which a log moves to <name>.1, replacing the copy before it.
const MaxSize = 10 << 20

// Append opens a log for a child process to write to directly. Pair it with Watch.
func Append(path string) (*os.File, error) {
	if created, err := safefile.Create(path); err == nil {
		_ = created.Close() // made here for its owner-only permissions
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
}

// Writer is a log that caps itself. It is safe for concurrent use.
type Writer struct {
	mu   sync.Mutex // guards size, and keeps writes out of a rotation
	file *os.File
	size int64
}

// Open appends to the log at path.
func Open(path string) (*Writer, error) {
	file, err := Append(path)
	if err != nil {
		return nil, err
	}
	return &Writer{file: file, size: safefile.Size(path)}, nil
}

// Write never fails: a full disk costs log lines, and must not break the pipe of whoever logs.
func (w *Writer) Write(data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.size+int64(len(data)) > MaxSize {
		rotate(w.file.Name())
		w.size = 0
	}
	written, _ := w.file.Write(data)
	w.size += int64(written)
	return len(data), nil
}

// Close closes the file.
func (w *Writer) Close() error { return w.file.Close() }

// Watch caps a log that another process writes, until ctx ends. It looks more often while the log grows.
func Watch(ctx context.Context, path string) {
	const quickest, slowest = 50 * time.Millisecond, 4 * time.Second
	var last, cutAt int64
	for pause := quickest; ; {
		size := safefile.Size(path)
		if size > last {
			pause = quickest
		} else {
			pause = min(2*pause, slowest)
		}
		// A writer that does not append carries on at its old offset, behind a hole that takes no space.
		last = size
		if size > MaxSize && (size > cutAt+MaxSize || !beginsWithHole(path)) {
			rotate(path)
			last, cutAt = 0, size
		}
		if !clock.AwaitTick(ctx, pause) {
			return
		}
	}
}

// rotate truncates even when the copy fails, as that is what frees a full disk.
func rotate(path string) {
	if log, err := os.Open(path); err == nil {
		_ = safefile.WriteFrom(path+".1", func(w io.Writer) error {
			_, err := io.Copy(w, io.NewSectionReader(log, max(0, safefile.Size(path)-MaxSize), MaxSize))
			return err
		})
		_ = log.Close()
	}
	_ = os.Truncate(path, 0)
}

func beginsWithHole(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	first := []byte{1}
	_, _ = file.Read(first)
	return first[0] == 0
}
