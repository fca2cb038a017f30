package dashboard

import (
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"gaiad/internal/logfile"
	"gaiad/internal/plain"
)

const (
	maxLog    = 16 << 10 // bytes of each file
	logMargin = 4 << 10  // read before those, and longer than any secret
	maxLogs   = 3        // so that a crash is still there after the restart
)

// LogText returns the ends of the latest logs, which are given newest first, as one text in the order of time.
func LogText(paths []string, mask func(string) string) string {
	var text strings.Builder
	for _, path := range slices.Backward(paths[:min(len(paths), maxLogs)]) {
		if text.Len() > 0 {
			text.WriteString("\n--- started again: " + filepath.Base(path) + " ---\n")
		}
		text.WriteString(logTail(path, mask))
	}
	return text.String()
}

// logTail drops the start of what it reads of a long log: a secret that is cut there would go unrecognised.
func logTail(path string, mask func(string) string) string {
	raw := logfile.Tail(path, maxLog+logMargin)
	text := mask(plain.Text(raw))
	if len(raw) <= maxLog+logMargin-2*utf8.UTFMax {
		return text
	}
	margin := min(len(text), logMargin)
	if end := strings.LastIndexByte(text[:margin], '\n'); end >= 0 {
		return text[end+1:]
	}
	return "…" + strings.ToValidUTF8(text[margin:], "")
}
