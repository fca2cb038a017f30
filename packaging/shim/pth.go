package shim

import (
	_ "embed" // for the Python sources
	"errors"
	"fmt"
	"strconv"
	"strings"

	"gaiad/internal/textfile"
)

// fileName ends in .pth, so Python runs the file's import line at every start.
const fileName = "gaiad-shim.pth"

const (
	heading      = "# Starts gaiad in place of GAIA's daemon. Remove it with `gaiad shim uninstall`, or delete it.\n"
	programLabel = "# program: "

	// trigger is all that other Python programs run. While .pth files are read, sys.argv is ["-m"]
	// only if the module has no arguments, which tells us from `python -m pytest -m gaia.daemon`.
	trigger = `getattr(sys, "orig_argv", [])[-2:] == ["-m", "gaia.daemon"] and sys.argv == ["-m"] and not hasattr(sys, "_gaiad_tried")`
)

//go:embed shim.py
var script string

var errNotOurs = errors.New("gaiad did not write this file")

// render returns the shim for a program. It is ASCII, because Python reads it in the locale's encoding.
func render(program string) string {
	return heading + programLabel + strconv.QuoteToASCII(program) + "\n" +
		fmt.Sprintf("import sys; %s and exec(%s, {\"PROGRAM\": %s})\n", trigger, bytesLiteral(script), bytesLiteral(program))
}

// bytesLiteral writes text as Python source, on one line.
func bytesLiteral(text string) string {
	literal := []byte("b'")
	for _, char := range []byte(text) {
		switch {
		case char == '\n':
			literal = append(literal, `\n`...)
		case char == '\'' || char == '\\':
			literal = append(literal, '\\', char)
		case char < ' ' || char > '~':
			literal = fmt.Appendf(literal, `\x%02x`, char)
		default:
			literal = append(literal, char)
		}
	}
	return string(literal) + "'"
}

// programIn returns the program that a shim's text starts.
func programIn(text string) (string, error) {
	for line := range strings.Lines(text) {
		if quoted, found := strings.CutPrefix(line, programLabel); found {
			if program, err := strconv.Unquote(strings.TrimSpace(quoted)); err == nil {
				return program, nil
			}
		}
	}
	return "", errNotOurs
}

func readProgram(file string) (string, error) {
	text, err := textfile.Read(file)
	if _, unreadable := errors.AsType[*textfile.SyntaxError](err); unreadable {
		return "", errNotOurs
	}
	if err != nil {
		return "", err
	}
	return programIn(string(text))
}
