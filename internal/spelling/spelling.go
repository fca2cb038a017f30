// Package spelling guesses which key the writer of a file meant.
package spelling

import (
	"fmt"
	"strings"
)

// Suggest asks whether a known key was meant, or returns "" if key resembles none.
func Suggest(key string, known []string) string {
	for _, candidate := range known {
		if Resembles(key, candidate) {
			return fmt.Sprintf("did you mean %q?", candidate)
		}
	}
	return ""
}

// Resembles reports whether key is probably meant to be known.
func Resembles(key, known string) bool { return withinOneEdit(Normalize(key), known) }

// Normalize writes a key in lower case and with underscores.
func Normalize(key string) string { return strings.ReplaceAll(strings.ToLower(key), "-", "_") }

// withinOneEdit reports whether a and b differ by no more than one letter added, changed or swapped with the next.
func withinOneEdit(a, b string) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	return max(len(a), len(b)) <= 1 || (len(a) == 2 && len(b) == 2 && a[0] == b[1] && a[1] == b[0])
}
