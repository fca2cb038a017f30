package secret

import (
	"regexp"
	"slices"
	"strings"
)

var (
	// A name may go on only after a separator, so that "secretary:" is prose.
	labelledLine = regexp.MustCompile(`(?i)(?:api[ _-]?key|(?:access|auth)[ _-]?token|passw(?:or)?d|secret|authorization)` +
		`(?:[_-][\w.-]*)?\\?["']?\s*[:=]\s*([^\n]+)`)
	privateKey = regexp.MustCompile(`(?s)-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(.*?)(?:-----END|$)`)
)

// Redact is Mask for text that is given to someone else to debug. It hides the whole rest of a line
// that names a secret, and it keeps commit hashes and long identifiers, which the reader needs.
func (m *Masker) Redact(text string) string {
	spans := slices.DeleteFunc(randomWords(text), func(s span) bool {
		word := text[s.start:s.end]
		return !strings.ContainsAny(word, digits) || word == strings.ToLower(word) || word == strings.ToUpper(word)
	})
	for _, found := range slices.Concat(labelledLine.FindAllStringSubmatchIndex(text, -1), privateKey.FindAllStringSubmatchIndex(text, -1)) {
		spans = append(spans, span{found[2], found[3]})
	}
	return m.hide(text, append(spans, patterned(text)...))
}
