package secret

import (
	"cmp"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Hidden stands where a secret was.
const Hidden = "[hidden]"

// These keep a setting such as KEY=1 from blotting out a whole log.
const (
	shortestSecret   = 8
	shortestPassword = 4
)

var (
	secretName = regexp.MustCompile(`(?i)SECRET|PASSW|CREDENTIAL|(TOKEN|KEYS?|_PASS|_PWD|_PAT|AUTH|COOKIE|WEBHOOK)(_|$)`)
	placeName  = regexp.MustCompile(`(?i)_(FILE|DIR|PATH|SOCK)$`)
	// A proxy's address may lack its scheme, and its password the escapes that a URL needs.
	login = regexp.MustCompile(`^(?:\w+://)?[^/\\:@]*:([^/\\].*)@`)
)

// IsName reports whether a variable's name says that it holds a secret.
func IsName(name string) bool { return secretName.MatchString(name) }

// Mask hides, in text that a child wrote, the known secrets, those in our environment, and whatever looks like one.
func Mask(text string, known ...string) string {
	var m Masker
	m.Add(known...)
	m.AddEnviron(os.Environ())
	return m.Mask(text)
}

// Hide replaces the secrets given and nothing else, for text that must otherwise stay as it is.
func Hide(text string, secrets ...string) string {
	var m Masker
	for _, value := range secrets {
		m.add(value, 1)
	}
	for _, form := range m.known {
		text = strings.ReplaceAll(text, form, Hidden)
	}
	return text
}

// Masker is Mask for much text. The zero value knows secrets by their shape alone.
type Masker struct{ known []string }

// Add names secrets that may have no telling shape.
func (m *Masker) Add(secrets ...string) {
	for _, value := range secrets {
		for line := range strings.Lines(value) { // as a log may put a prefix before each
			m.add(strings.TrimSpace(line), shortestSecret)
		}
	}
}

func (m *Masker) add(value string, shortest int) {
	if len(value) < shortest {
		return
	}
	quoted := strconv.Quote(value)
	for _, form := range []string{value, url.QueryEscape(value), quoted[1 : len(quoted)-1]} {
		if !slices.Contains(m.known, form) {
			m.known = append(m.known, form)
		}
	}
}

// AddEnviron adds the values of the variables that are named as secrets, and the passwords in addresses.
func (m *Masker) AddEnviron(environ []string) {
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		if IsName(name) && !placeName.MatchString(name) {
			m.Add(value)
		}
		if found := login.FindStringSubmatch(value); found != nil {
			decoded, _ := url.PathUnescape(found[1])
			m.add(found[1], shortestPassword)
			m.add(decoded, shortestPassword)
		}
	}
}

// AddFound adds the secrets that a file gives away by their labels, whether or not it can be parsed.
func (m *Masker) AddFound(text string) {
	for _, found := range shaped(text) {
		m.Add(text[found.start:found.end])
	}
}

// Mask returns text with Hidden in place of each secret.
func (m *Masker) Mask(text string) string { return m.hide(text, shaped(text)) }

// hide replaces the spans and the known secrets.
func (m *Masker) hide(text string, spans []span) string {
	for _, value := range m.known {
		for at := indexFrom(text, value, 0); at >= 0; at = indexFrom(text, value, at+len(value)) {
			spans = append(spans, span{at, at + len(value)})
		}
	}
	if len(spans) == 0 {
		return text
	}
	// All are found before any is replaced, since hiding a part of one secret would disguise the rest.
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	var masked strings.Builder
	done := 0
	for i, s := range spans {
		if i == 0 || s.start > done {
			masked.WriteString(text[done:s.start])
			masked.WriteString(Hidden)
		}
		done = max(done, s.end)
	}
	return masked.String() + text[done:]
}

func indexFrom(text, part string, from int) int {
	if at := strings.Index(text[from:], part); at >= 0 {
		return from + at
	}
	return -1
}
