// Package plain makes text from elsewhere safe to print, and figures easy to read.
package plain

import (
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
)

// Text drops the control characters that could drive a terminal, and escapes those that would reorder
// what follows them. Newlines and tabs stay.
func Text(text string) string {
	return escape(strings.Map(func(char rune) rune {
		if unicode.IsControl(char) && char != '\n' && char != '\t' {
			return -1
		}
		return char
	}, text))
}

// JSON is Text for encoded JSON, whose value it leaves the same.
func JSON(encoded string) string { return escape(encoded) }

// unsafeChars are the controls that JSON leaves bare, and the bidirectional embeddings, overrides and isolates.
var unsafeChars = regexp.MustCompile(`[\x7f-\x{9f}\x{202a}-\x{202e}\x{2066}-\x{2069}]`)

func escape(text string) string {
	return unsafeChars.ReplaceAllStringFunc(text, func(char string) string { return fmt.Sprintf(`\u%04x`, []rune(char)[0]) })
}

// Line is Text for a log entry or a table cell, which must stay on one line and in reading order.
func Line(text string) string {
	return strings.Map(func(char rune) rune {
		if unicode.IsSpace(char) || unicode.Is(unicode.Bidi_Control, char) {
			return ' '
		}
		return char
	}, Text(text))
}

// Cut shortens text to at most limit characters, the last of them an ellipsis.
func Cut(text string, limit int) string {
	chars := []rune(text)
	if len(chars) <= limit {
		return text
	}
	return string(chars[:limit-1]) + "…"
}

// Duration gives the two largest units, as in 3m12s or 2d4h.
func Duration(d time.Duration) string {
	seconds := int64(max(d, 0) / time.Second)
	switch {
	case seconds < 60:
		return fmt.Sprintf("%ds", seconds)
	case seconds < 3600:
		return fmt.Sprintf("%dm%ds", seconds/60, seconds%60)
	case seconds < 86400:
		return fmt.Sprintf("%dh%dm", seconds/3600, seconds%3600/60)
	}
	return fmt.Sprintf("%dd%dh", seconds/86400, seconds%86400/3600)
}

// Seconds is Duration for the float seconds that the API uses.
func Seconds(seconds float64) string { return Duration(time.Duration(seconds * float64(time.Second))) }

// Count writes a large number as a model's parameters are written: 134.5M or 8.0B.
func Count(n int64) string {
	switch {
	case n >= 1e9:
		return fmt.Sprintf("%.1fB", float64(n)/1e9)
	case n >= 1e6:
		return fmt.Sprintf("%.1fM", float64(n)/1e6)
	}
	return fmt.Sprintf("%.1fK", float64(n)/1e3)
}

// Bytes writes a size in binary units.
func Bytes(size int64) string { return humanize.IBytes(uint64(max(size, 0))) }

// Name bounds a name that a client gives itself, to 120 bytes.
func Name(text string) string { return strings.ToValidUTF8(text[:min(len(text), 120)], "") }

// Counted is a number and its noun, as in 1 row or 2 rows.
func Counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// OrNull is for the JSON fields that clients expect to be null rather than empty.
func OrNull[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}
