package diagnostics

import (
	"bytes"
	"regexp"
	"slices"
	"sync"
)

const requestGone = " [what this quotes is left out]\n"

// quoteStart matches a line of a model server's up to where it begins to quote a request or an answer. Other logs repeat its errors.
var quoteStart = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^.*?(?:` +
		`(?:got exception|[Bb]ackend (?:returned )?error[^{]*): \{.*?"message":"[\w .,'()\[\]-]*|` + // its first clause names the fault
		`Failed to parse (?:messages|tools|input|tool call)|last read:|` +
		`unparsed [\w-]+ output|Response missing 'choices'|error parsing grammar)`)
})

// quotedRequests takes requests out of a log, line by line.
type quotedRequests struct {
	grammarLines int // that may still follow, of a grammar that llama-server prints whole
}

// strip returns what may be kept of a line, if it quotes one.
func (q *quotedRequests) strip(line []byte) (kept []byte, quotes bool) {
	const longestGrammar = 10_000
	if q.grammarLines > 0 && !bytes.Contains(line, []byte("failed to parse grammar")) {
		q.grammarLines--
		return nil, true
	}
	q.grammarLines = 0
	hints := []string{"pars", "exception", "ackend", "last read", "Response missing"} // which spare most lines the pattern
	if !slices.ContainsFunc(hints, func(hint string) bool { return bytes.Contains(line, []byte(hint)) }) {
		return nil, false
	}
	start := quoteStart().Find(line)
	if bytes.HasSuffix(start, []byte("error parsing grammar")) {
		q.grammarLines = longestGrammar
	}
	return slices.Concat(start, []byte(requestGone)), start != nil
}
