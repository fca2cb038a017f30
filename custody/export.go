package custody

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"hash"
	"io"

	"gaiad/client"
	"gaiad/internal/download"
	"gaiad/internal/fault"
	"gaiad/internal/proc"
	"gaiad/internal/safefile"
)

// An export, which is also what a backup is, has a first line, a line for each row in key order,
// and a last line. The checksum covers the rows rather than their spelling, which editors change.
const (
	firstLine rowKind = "custody"
	lastLine  rowKind = "end"

	maxLine = 64 << 20
)

// frame is what the first and last lines hold.
type frame struct {
	Format   int               `json:"format,omitempty"`
	Counters map[string]uint64 `json:"counters,omitempty"`
	Checksum string            `json:"checksum,omitempty"`
}

type rowSum struct{ hash.Hash }

func (s rowSum) add(r row) {
	_, _ = s.Write(rowKey(r))
	_, _ = s.Write(encodeRow(r))
}

func (s rowSum) String() string { return hex.EncodeToString(s.Sum(nil)) }

type exportWriter struct {
	buffer *bufio.Writer // keeps its first error for finish
	lines  *json.Encoder
	sum    rowSum
}

func newExportWriter(w io.Writer, counters map[string]uint64) *exportWriter {
	e := &exportWriter{buffer: bufio.NewWriterSize(w, 64<<10), sum: rowSum{sha256.New()}}
	e.lines = json.NewEncoder(e.buffer)
	e.lines.SetEscapeHTML(false)
	e.frame(firstLine, frame{Format: format, Counters: counters})
	return e
}

func (e *exportWriter) frame(kind rowKind, content frame) {
	_ = e.lines.Encode(struct {
		Kind rowKind `json:"kind"`
		frame
	}{kind, content})
}

func (e *exportWriter) add(r row) error {
	e.sum.add(r)
	return e.lines.Encode(r)
}

func (e *exportWriter) finish() error {
	e.frame(lastLine, frame{Checksum: e.sum.String()})
	return e.buffer.Flush()
}

// Export returns one agent's rows, or everyone's if agent is empty, as they are at one moment.
func (s *Store) Export(ctx context.Context, agent string) (io.ReadCloser, error) {
	if _, err := matcher(client.RowFilter{Agent: agent}); err != nil {
		return nil, err
	}
	if err := s.ready(); err != nil {
		return nil, err
	}
	unlock, err := s.lockMaintenance(ctx)
	if err != nil {
		return nil, err
	}
	write := func(w io.Writer) error { return s.export(ctx, w, agent) }
	if s.hasRoomForCopy() {
		export, err := s.spool(write)
		if !download.IsDiskFull(err) {
			unlock()
			return export, s.toFault(err)
		}
	}
	// Without a spool, the client's pace decides how long other maintenance waits.
	reader, writer := io.Pipe()
	go func() {
		defer unlock()
		stop := context.AfterFunc(ctx, func() { writer.CloseWithError(fault.Stopping()) })
		defer stop()
		writer.CloseWithError(write(writer))
	}()
	return reader, nil
}

// hasRoomForCopy keeps an export from filling the disk under the agents' writes.
func (s *Store) hasRoomForCopy() bool {
	free, err := proc.FreeDisk(s.paths.Host)
	return err != nil || free > 2*safefile.Size(s.path)
}

func (s *Store) export(ctx context.Context, w io.Writer, agent string) error {
	return s.view(func(t tables) error {
		out := newExportWriter(w, t.counters())
		if err := t.walk(ctx, agent, out.add); err != nil {
			return err
		}
		return out.finish()
	})
}
