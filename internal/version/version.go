// Package version orders release numbers such as 11.8.1, v2026.40.0 and 1.2.0-rc1+build5.
package version

import (
	"cmp"
	"regexp"
	"strings"
)

const maxLength = 128

var shape = regexp.MustCompile(`^v?\d+(\.\d+)*(-[0-9A-Za-z]+([.-][0-9A-Za-z]+)*)?(\+[0-9A-Za-z]+([.-][0-9A-Za-z]+)*)?$`)

// Valid reports whether v is dotted integers, with an optional leading v, -prerelease and +build.
// A valid version is safe to use as a file name and in a URL.
func Valid(v string) bool { return len(v) <= maxLength && shape.MatchString(v) }

// Compare returns -1, 0 or 1 as a is older than, the same as or newer than b. It orders any text,
// as GAIA does: a part that is missing or no number is 0, and prerelease tags compare as strings.
func Compare(a, b string) int {
	restA, tagA := split(a)
	restB, tagB := split(b)
	for restA != "" || restB != "" {
		var partA, partB string
		partA, restA, _ = strings.Cut(restA, ".")
		partB, restB, _ = strings.Cut(restB, ".")
		partA, partB = digits(partA), digits(partB)
		if order := cmp.Or(cmp.Compare(len(partA), len(partB)), cmp.Compare(partA, partB)); order != 0 {
			return order
		}
	}
	if tagA == "" || tagB == "" {
		return cmp.Compare(tagB, tagA) // a release is above its prereleases
	}
	return cmp.Compare(tagA, tagB)
}

func split(v string) (numbers, prerelease string) {
	v, _, _ = strings.Cut(strings.TrimPrefix(strings.TrimSpace(v), "v"), "+")
	numbers, prerelease, _ = strings.Cut(v, "-")
	return numbers, prerelease
}

// digits is a number without its leading zeros. It stays text, so that no length can overflow.
func digits(part string) string {
	if strings.Trim(part, "0123456789") != "" {
		return ""
	}
	return strings.TrimLeft(part, "0")
}
