// Package lineedit reads messages at a terminal, with x/term's line editing and history.
// It adds what a chat needs: a pasted text or a quoted block is one message, and Ctrl+C is not the end of input.
package lineedit

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

const (
	quotes     = `"""` // begin and end a message of several lines
	maxMessage = 4 << 20
	maxTyped   = 4096 // x/term drops what is typed beyond this in a line
)

// ErrInterrupted means that Ctrl+C discarded what was typed.
var ErrInterrupted = errors.New("interrupted")

var errCut = fmt.Errorf("%w: a typed line is limited to %d characters, so paste it or break it up", ErrInterrupted, maxTyped)

// Editor needs its terminal in raw mode during each read.
type Editor struct {
	keys     *keys
	terminal *term.Terminal
	cut      bool // a key of this line was dropped
}

// New returns an editor that reads keys from in and draws on out.
func New(in io.Reader, out io.Writer) *Editor {
	keys := &keys{in: bufio.NewReader(in)}
	e := &Editor{keys: keys, terminal: term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{keys, out}, "")}
	e.terminal.AutoCompleteCallback = func(line string, _ int, key rune) (string, int, bool) { // which sees each typed key first
		e.cut = e.cut || (unicode.IsGraphic(key) && utf8.RuneCountInString(line) == maxTyped)
		return "", 0, false
	}
	return e
}

// Resize gives the editor the terminal's size.
func (e *Editor) Resize(width, height int) {
	if width > 0 {
		_ = e.terminal.SetSize(width, height) // a failure to draw shows in the next read
	}
}

// Remember adds a line to the history.
func (e *Editor) Remember(line string) { e.terminal.History.Add(line) }

// Message reads up to an Enter that is outside a paste and outside """. It returns io.EOF for Ctrl+D.
func (e *Editor) Message(prompt, continuation string) (string, error) {
	e.terminal.SetBracketedPasteMode(true)
	defer e.terminal.SetBracketedPasteMode(false)
	var text strings.Builder
	var refusal error // held to the message's end, so that its other lines are not sent alone
	for quoted, first := false, true; ; prompt, first = continuation, false {
		line, err := e.Line(prompt)
		if errors.Is(err, errCut) {
			refusal = err
		} else if err != nil {
			return "", err
		}
		if first && !e.keys.pasting {
			line, quoted = strings.CutPrefix(line, quotes)
		}
		if rest, closed := strings.CutSuffix(line, quotes); quoted && closed && !e.keys.pasting {
			line, quoted = rest, false
		}
		if text.Len() <= maxMessage {
			text.WriteString(line + "\n")
		}
		switch {
		case quoted || e.keys.pasting:
			continue
		case refusal != nil:
			return "", refusal
		case text.Len() > maxMessage:
			return "", fmt.Errorf("%w: a message is limited to %d MiB", ErrInterrupted, maxMessage>>20)
		default:
			return strings.Trim(text.String(), "\n"), nil
		}
	}
}

// Line reads one line.
func (e *Editor) Line(prompt string) (string, error) {
	e.terminal.SetPrompt(prompt)
	return e.finish(e.terminal.ReadLine())
}

// Secret is Line without the echo or the history.
func (e *Editor) Secret(prompt string) (string, error) {
	line, err := e.terminal.ReadPassword(prompt)
	e.cut = utf8.RuneCountInString(line) == maxTyped // the callback sees no secret
	return e.finish(line, err)
}

func (e *Editor) finish(line string, err error) (string, error) {
	cut := e.cut
	e.cut = false
	switch {
	case e.keys.interrupted:
		e.keys.interrupted = false
		return "", ErrInterrupted
	case cut && !errors.Is(err, io.EOF):
		return line, errCut
	case errors.Is(err, term.ErrPasteIndicator):
		return line, nil
	}
	return line, err
}

// keys passes one byte at a time, so that its state is that of the line being returned.
// x/term reports a paste only for a line that has nothing typed in it.
type keys struct {
	in          *bufio.Reader
	last        [6]byte
	pasting     bool
	interrupted bool
}

func (k *keys) Read(p []byte) (int, error) {
	const ctrlC = 3
	key, err := k.in.ReadByte()
	if err != nil {
		return 0, err
	}
	previous := k.last[len(k.last)-1]
	copy(k.last[:], k.last[1:])
	k.last[len(k.last)-1] = key
	switch {
	case bytes.Equal(k.last[:], []byte("\x1b[200~")):
		k.pasting = true
	case bytes.Equal(k.last[:], []byte("\x1b[201~")):
		k.pasting = false
	case key == '\n' && previous == '\r':
		return 0, nil
	case key == ctrlC && !k.pasting:
		key, k.interrupted = '\r', true // ends the line, which the editor then discards
	}
	p[0] = key
	return 1, nil
}
