package custody

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/statefile"
	"gaiad/internal/textfile"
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
	s.maintenanceMu.Lock()
	defer s.maintenanceMu.Unlock()
	if err := s.ready(); err != nil {
		return nil, err
	}
	export, err := s.spool(func(w io.Writer) error { return s.export(ctx, w, agent) })
	return export, s.toFault(err)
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

// exportReader reads an export as we wrote it, or as an editor or PowerShell saved it.
type exportReader struct {
	lines    *bufio.Scanner
	line     int
	sum      rowSum
	counters map[string]uint64
}

type exportLine struct {
	row
	frame
}

func newExportReader(from io.Reader) (*exportReader, error) {
	e := &exportReader{lines: bufio.NewScanner(transform.NewReader(from, unicode.BOMOverride(transform.Nop))), sum: rowSum{sha256.New()}}
	e.lines.Buffer(nil, maxLine)
	first, err := e.read()
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case first.Kind != firstLine || first.Format < 1:
		return nil, badExport("this is not a custody export").Fix("make one with `gaiad custody export`")
	case statefile.CheckFormat("the export", first.Format, format) != nil:
		return nil, badExport("the export is from a newer gaiad (format %d)", first.Format).Fix("use that gaiad")
	}
	for name, value := range first.Counters {
		if len(name) > maxName || value > maxID {
			return nil, e.errorf("the counter %.40q is out of range", name)
		}
	}
	e.counters = first.Counters
	return e, nil
}

func badExport(format string, args ...any) *fault.Error {
	return fault.New(http.StatusUnprocessableEntity, format, args...)
}

func (e *exportReader) errorf(format string, args ...any) *fault.Error {
	return badExport("line %d: %s", e.line, fmt.Sprintf(format, args...)).Fix("nothing was changed; correct that line")
}

func (e *exportReader) read() (line exportLine, err error) {
	for e.line++; e.lines.Scan(); e.line++ {
		if len(bytes.TrimSpace(e.lines.Bytes())) == 0 {
			continue
		}
		text, err := textfile.ToUTF8("", e.lines.Bytes())
		if err != nil {
			return line, e.errorf("this is not UTF-8 text")
		}
		err = json.Unmarshal(text, &line)
		if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return line, e.errorf("%s", textfile.DescribeMismatch(mismatch))
		} else if err != nil {
			return line, e.errorf("this is not a whole JSON object: %v", err)
		}
		return line, nil
	}
	err = e.lines.Err()
	if errors.Is(err, bufio.ErrTooLong) {
		return line, e.errorf("it is over the limit of %d MiB", maxLine>>20)
	} else if err == nil {
		err = io.EOF
	}
	return line, err
}

// next returns io.EOF after the last row, and only if the export is whole.
func (e *exportReader) next() (row, error) {
	line, err := e.read()
	switch {
	case errors.Is(err, io.EOF):
		return row{}, badExport("the export is cut short: its last line is missing").Fix("nothing was changed; export it again")
	case err != nil:
		return row{}, err
	case line.Kind == lastLine:
		return row{}, e.finish(line.Checksum)
	}
	if err := checkRow(line.row); err != nil {
		return row{}, e.errorf("%v", err)
	}
	e.sum.add(line.row)
	return line.row, nil
}

func (e *exportReader) finish(checksum string) error {
	if checksum != "" && checksum != e.sum.String() {
		return badExport("the rows do not match the export's checksum").
			Fix(`nothing was changed; if you edited them on purpose, remove "checksum" from the last line`)
	}
	if _, err := e.read(); !errors.Is(err, io.EOF) {
		return e.errorf("there is more after the end of the export")
	}
	return io.EOF
}
