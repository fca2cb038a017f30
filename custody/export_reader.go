package custody

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"gaiad/internal/fault"
	"gaiad/internal/statefile"
	"gaiad/internal/textfile"
)

// exportReader reads an export as we wrote it, or as an editor or PowerShell saved it.
type exportReader struct {
	from     *bufio.Reader
	line     int
	sum      rowSum
	counters map[string]uint64
}

type exportLine struct {
	row
	frame
}

func newExportReader(from io.Reader) (*exportReader, error) {
	e := &exportReader{from: bufio.NewReaderSize(limitLines(from), 64<<10), sum: rowSum{sha256.New()}}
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
	return badLine(e.line, format, args...)
}

func badLine(line int, format string, args ...any) *fault.Error {
	return badExport("line %d: %s", line, fmt.Sprintf(format, args...)).Fix("nothing was changed; correct that line")
}

// lineLimiter fails at the first line that is longer than maxLine, without holding it.
type lineLimiter struct {
	from         io.Reader
	line, length int
}

// limitLines also decodes to UTF-8, by the byte order mark.
func limitLines(from io.Reader) io.Reader {
	return &lineLimiter{from: transform.NewReader(from, unicode.BOMOverride(transform.Nop)), line: 1}
}

func (l *lineLimiter) Read(buffer []byte) (int, error) {
	count, err := l.from.Read(buffer)
	for part := range bytes.Lines(buffer[:count]) {
		l.length += len(part)
		if l.length > maxLine {
			return 0, badLine(l.line, "it is over the limit of %d MiB", maxLine>>20)
		}
		if part[len(part)-1] == '\n' {
			l.line, l.length = l.line+1, 0
		}
	}
	return count, err
}

func (e *exportReader) read() (line exportLine, err error) {
	text, err := e.nextLine()
	if err != nil {
		return line, err
	}
	if !utf8.Valid(text) {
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

// nextLine skips blank lines. A bufio.Scanner would search a long line again after each read.
func (e *exportReader) nextLine() ([]byte, error) {
	for {
		e.line++
		text, err := e.from.ReadBytes('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		if len(bytes.TrimSpace(text)) > 0 {
			return text, nil
		}
		if err != nil {
			return nil, err
		}
	}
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
