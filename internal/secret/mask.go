package secret

import (
	"os"
	"regexp"
	"strings"
	"sync"
)

const (
	hidden = "[hidden]"
	// shortestSecret keeps a setting such as KEY=1 from blotting out a whole log.
	shortestSecret = 8
	secretWords    = `token|secret|passw(?:or)?d|api[_-]?key`
)

// In each shape, the first group is what stays.
var shapes = sync.OnceValue(func() []*regexp.Regexp {
	return []*regexp.Regexp{
		regexp.MustCompile(`(?i)(\b(?:bearer|basic) +)[\w.~+/=-]{8,}`),
		regexp.MustCompile(`(?i)((?:` + secretWords + `)\\?["']? *[:=] *\\?["']?)[^\s"'&,;\\]{8,}`),
		regexp.MustCompile(`(://[^\s/:@]+:)[^\s/@]+`),
		regexp.MustCompile(`()\b(?:sk-|hf_|ya29\.|1//|eyJ|\d{6,}:)[\w.-]{16,}`), // providers' keys, OAuth tokens, Telegram's
		regexp.MustCompile(`()[\w-]{43,}`),                                       // what New makes, also for a process long gone
	}
})

var secretName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)(` + secretWords + `|_key)$`) })

// Mask hides, in text that a child wrote, the known secrets, those in our environment, and whatever looks like one.
func Mask(text string, known ...string) string {
	hide := func(value string) {
		if len(value) >= shortestSecret {
			text = strings.ReplaceAll(text, value, hidden)
		}
	}
	for _, value := range known {
		hide(value)
	}
	for _, entry := range os.Environ() {
		if name, value, _ := strings.Cut(entry, "="); secretName().MatchString(name) {
			hide(value)
		}
	}
	for _, shape := range shapes() {
		text = shape.ReplaceAllString(text, "${1}"+hidden)
	}
	return text
}
