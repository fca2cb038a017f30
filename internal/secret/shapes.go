package secret

import (
	"regexp"
	"strings"
	"sync"
)

type span struct{ start, end int }

// shape is a pattern that is tried only where one of its hints stands, which is many times
// faster than a search. Whichever of its groups matches is the secret.
type shape struct {
	hints   []string // in lower case
	pattern *regexp.Regexp
	inWord  bool // a hint counts in the middle of a word too
}

var shapes = sync.OnceValue(func() []shape {
	const (
		quote  = `(?:b?\\?["'])`
		assign = quote + `? *(?:=>|[:=]) *`
		char   = `[^\s"'&,;\\]`
		value  = `(?:` + quote + `([^"'\\\n]{8,})\\?["']|` + quote + `?(` + char + `{8,}))`
	)
	at := func(hints, pattern string, inWord bool) shape {
		return shape{strings.Fields(hints), regexp.MustCompile(`^(?:` + pattern + `)`), inWord}
	}
	return []shape{
		at("bearer", `(?i)bearer +([\w.~+/=*!$-]{8,})`, false),
		at("authorization", `(?i)authorization`+assign+quote+`?(?:[a-z]{1,12} +)?(`+char+`{8,})`, true),
		at("cookie", `(?i)cookie`+assign+quote+`?([^"'\\\n]{8,})`, true),
		at("token secret credential apikey _key -key", `(?i)(?:token|secret|credentials?|(?:api|_|-)key)`+assign+value, true),
		at("passw", `(?i)passw(?:or)?d`+assign+`(?:`+quote+`([^"'\\\n]+)\\?["']|`+quote+`?(`+char+`+))`, true),
		at("--", `(?i)--[a-z-]{0,30}(?:token|secret|key|password)(?: +|["'], *)`+value, false),
		at("?key= &key= ?code= &code=", `(?i).\w+=(`+char+`{8,})`, true),
		at("://", `://([^\s/"'\\]+)@`, true),
		// The keys of model providers and code hosts, and Google's and Microsoft's OAuth tokens.
		at("sk- hf_ fw_ gsk_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ xox aiza gocspx- ya29. 1// eyj m.c m.r",
			`((?:sk-|hf_|fw_|gsk_|gh[pousr]_|github_pat_|xox.-|AIza|GOCSPX-|ya29\.|1//|eyJ|M\.[CR]\d)[\w.*!$-]{16,})`, false),
		at("ew", `(Ew[\w+/=]{100,})`, false),
		at("-----begin", `-----BEGIN [A-Z ]*PRIVATE KEY-----((?:[\w+/=\s]|\\n)+)`, true),
	}
})

// shaped finds whatever looks like a secret.
func shaped(text string) []span { return append(randomWords(text), patterned(text)...) }

// patterned finds the secrets that have a label or a known prefix.
func patterned(text string) (spans []span) {
	lower := lowerASCII(text)
	for _, s := range shapes() {
		for _, hint := range s.hints {
			for at := indexFrom(lower, hint, 0); at >= 0; {
				next := at + 1
				if found, ok := s.matchAt(text, at); ok {
					spans, next = append(spans, found), found.end
				}
				at = indexFrom(lower, hint, next)
			}
		}
	}
	return spans
}

func (s shape) matchAt(text string, at int) (span, bool) {
	if !s.inWord && at > 0 && inToken(text[at-1]) && !isEscape(text, at-1) {
		return span{}, false
	}
	groups := s.pattern.FindStringSubmatchIndex(text[at:])
	for i := 2; i < len(groups); i += 2 {
		if groups[i] >= 0 {
			return span{at + groups[i], at + groups[i+1]}, true
		}
	}
	return span{}, false
}

// lowerASCII keeps every offset, which strings.ToLower does not.
func lowerASCII(text string) string {
	lower := []byte(text)
	for i, char := range lower {
		if 'A' <= char && char <= 'Z' {
			lower[i] = char + 'a' - 'A'
		}
	}
	return string(lower)
}

const digits = "0123456789"

// randomWords finds the secrets that have no label, also those of a process long gone.
func randomWords(text string) (spans []span) {
	const (
		ours     = 43 // what New makes
		foreign  = 32 // letters and digits alone
		telegram = 30 // after the bot's number and a colon
	)
	var end int
	for start := 0; start < len(text); start = end + 1 {
		for end = start; end < len(text) && inToken(text[end]); {
			end++
		}
		if end-start < telegram {
			continue
		}
		if end-start != ours && isEscape(text, start) {
			start++
		}
		word := text[start:end]
		mixed := strings.ContainsAny(word, digits) && strings.Trim(word, digits) != "" && !strings.ContainsAny(word, "-_")
		if bot := botBefore(text, start); bot >= 0 {
			spans = append(spans, span{bot, end})
		} else if (len(word) >= ours && strings.Trim(word, "-_") != "") || (len(word) >= foreign && mixed) {
			spans = append(spans, span{start, end})
		}
	}
	return spans
}

// botBefore is where the number of a Telegram bot begins, if one and its colon precede start, and else -1.
func botBefore(text string, start int) int {
	if start == 0 || (text[start-1] != ':' && !strings.EqualFold(text[start-1:start+2], "%3A")) {
		return -1
	}
	if number := len(strings.TrimRight(text[:start-1], digits)); start-1-number >= 5 {
		return number
	}
	return -1
}

// isEscape recognises the letter of a \n in quoted text, which is no part of the word after it.
func isEscape(text string, at int) bool {
	return at > 0 && text[at-1] == '\\' && strings.IndexByte("nrt", text[at]) >= 0
}

func inToken(char byte) bool {
	return 'a' <= char && char <= 'z' || 'A' <= char && char <= 'Z' || '0' <= char && char <= '9' || char == '_' || char == '-'
}
