package plain

import (
	"regexp"
	"strings"
	"unicode"
)

// escapeSequence matches ECMA-48's control sequences, its control strings and its short escapes.
var escapeSequence = regexp.MustCompile(`(?:\x1b\[|\x{9b})[0-?]*[ -/]*[@-~]|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[ -/]+[0-~]`)

// Visible is Text for what a person must approve. It also drops whole escape sequences, and the
// characters that a terminal would not show or that reorder a line. The joiners stay, as some scripts need them.
func Visible(text string) string {
	return Text(strings.Map(func(char rune) rune {
		if unicode.Is(unicode.Cf, char) && !unicode.Is(unicode.Join_Control, char) {
			return -1
		}
		return char
	}, escapeSequence.ReplaceAllString(text, "")))
}
