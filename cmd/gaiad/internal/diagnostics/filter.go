package diagnostics

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"regexp"

	"gaiad/internal/secret"
)

const (
	maxLine = 256 << 10 // a longer one is cut, since a secret could straddle its pieces
	margin  = 8 << 10   // dropped before such a cut, in case a secret begins there
	batch   = 64 << 10  // of whole lines, masked together

	lineCut    = " [the rest of this line is left out]\n"
	answerGone = "[a schedule's answer is left out]\n"
)

// logFilter copies a log without its secrets, in bounded memory.
type logFilter struct {
	masker    *secret.Masker
	daemonLog bool // an earlier release wrote the answers of schedules there
	midLine   bool // the text begins at a cut, so its first line could be the end of a secret
}

// copy returns the failure to read. Whether it could write, w's Flush says.
func (f logFilter) copy(ctx context.Context, w *bufio.Writer, log io.Reader) error {
	var (
		colour   = regexp.MustCompile(`\x1b\[[0-9;]*[A-Za-z]`)
		answer   = regexp.MustCompile(`^\d{4}-\S+ output  `)
		lines    = bufio.NewReaderSize(withoutNULs{log}, maxLine)
		pending  []byte
		skipping = f.midLine
		inAnswer = f.daemonLog
		requests quotedRequests
	)
	flush := func() {
		_, _ = w.WriteString(f.masker.Mask(string(pending)))
		pending = pending[:0]
	}
	defer flush()
	for ctx.Err() == nil {
		line, err := lines.ReadSlice('\n')
		overlong := errors.Is(err, bufio.ErrBufferFull)
		if bytes.IndexByte(line, '\x1b') >= 0 { // a colour can stand between a label and its secret
			line = colour.ReplaceAll(line, nil)
		}
		if kept, quotes := requests.strip(line); quotes && !skipping {
			pending, skipping = append(pending, kept...), true
		}
		switch {
		case skipping, inAnswer && bytes.HasPrefix(line, []byte("    ")):
		case f.daemonLog && answer.Match(line):
			inAnswer, pending = true, append(append(pending, answer.Find(line)...), answerGone...)
		case overlong:
			masked := f.masker.Mask(string(line))
			inAnswer, pending = false, append(pending, masked[:max(0, len(masked)-margin)]+lineCut...)
		default:
			inAnswer, pending = false, append(pending, line...)
		}
		skipping = overlong
		if len(pending) >= batch {
			flush()
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil && !overlong {
			return err
		}
	}
	return ctx.Err()
}

// withoutNULs drops the hole that a rotation can leave, and turns the ASCII of a UTF-16 log into text that can be masked.
type withoutNULs struct{ io.Reader }

func (r withoutNULs) Read(buffer []byte) (kept int, err error) {
	for kept == 0 && err == nil && len(buffer) > 0 {
		var size int
		size, err = r.Reader.Read(buffer)
		for _, char := range buffer[:size] {
			if char != 0 {
				buffer[kept] = char
				kept++
			}
		}
	}
	return kept, err
}
