// Package lazyregexp compiles a package's regular expressions at their first use.
// Compiling all at start would cost every gaiad process time and memory for the few that it needs.
package lazyregexp

import (
	"regexp"
	"sync"
)

// Regexp is a regular expression that may not be compiled yet.
type Regexp struct {
	pattern  string
	once     sync.Once
	compiled *regexp.Regexp
}

// New takes a constant pattern. TestEveryPatternCompiles checks them all.
func New(pattern string) *Regexp { return &Regexp{pattern: pattern} }

// Compiled returns the expression.
func (r *Regexp) Compiled() *regexp.Regexp {
	r.once.Do(func() { r.compiled = regexp.MustCompile(r.pattern) })
	return r.compiled
}

// MatchString is the commonest use of Compiled.
func (r *Regexp) MatchString(text string) bool { return r.Compiled().MatchString(text) }
