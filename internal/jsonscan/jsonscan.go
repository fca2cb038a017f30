// Package jsonscan picks short top-level strings and flags out of a JSON object that arrives in pieces.
// It validates the whole object, and its memory does not depend on the object's size.
package jsonscan

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
)

const (
	maxString = 1024  // a longer key or value counts as absent
	maxDepth  = 10000 // as in encoding/json
)

type state uint8

const (
	beforeObject state = iota
	beforeKeyOrEnd
	beforeKey
	beforeColon
	beforeValueOrEnd
	beforeValue
	afterValue
	inString
	inEscape
	inHexDigits
	inWord
	inNumber
	afterObject
	invalid
)

// Scanner reads one JSON object. It accepts what Python's json module writes, NaN and Infinity included.
type Scanner struct {
	keys   []string
	values [][]byte // the latest value of each key, still quoted; empty if that was not a string
	truths []bool   // whether that value was true
	spans  []span

	written int64 // bytes before the present piece
	at      int64 // offset of the byte being read
	spanned *span // of the value being read, if it is wanted

	state     state
	closers   []byte // of the objects and arrays that are open
	key       int    // which of keys the top-level value being read belongs to, or -1
	inKey     bool
	keeping   bool // the string being read goes into text
	text      []byte
	hexDigits int    // still to come
	word      string // the rest of true, false, null and their kin
	number    numberState
}

type span struct{ start, end int64 }

// New returns a scanner that looks for the given keys.
func New(keys ...string) *Scanner {
	return &Scanner{keys: keys, values: make([][]byte, len(keys)), truths: make([]bool, len(keys)), spans: make([]span, len(keys))}
}

// Reset readies the scanner for another object.
func (s *Scanner) Reset() {
	s.state, s.closers = beforeObject, s.closers[:0]
	s.written, s.at, s.spanned = 0, 0, nil
	clear(s.spans)
	for i := range s.values {
		s.values[i], s.truths[i] = s.values[i][:0], false
	}
}

// Complete reports whether exactly one valid object has been written.
func (s *Scanner) Complete() bool { return s.state == afterObject }

// Value is the string that key has at the top level so far, or "".
func (s *Scanner) Value(key string) string {
	return string(unquote(s.values[slices.Index(s.keys, key)]))
}

// Is is Value(key) == want, without the allocation.
func (s *Scanner) Is(key, want string) bool {
	return string(unquote(s.values[slices.Index(s.keys, key)])) == want
}

// IsTrue reports whether key has the value true at the top level of an object that is Complete.
func (s *Scanner) IsTrue(key string) bool { return s.truths[slices.Index(s.keys, key)] }

// Span locates the top-level value of key, with any space after it, in an object that is Complete. Both are 0 if there is none.
func (s *Scanner) Span(key string) (start, end int64) {
	found := s.spans[slices.Index(s.keys, key)]
	return found.start, found.end
}

// Flaw is the offset of the first byte that is not valid.
func (s *Scanner) Flaw() (offset int64, found bool) { return s.at, s.state == invalid }

// Write scans the next piece. It never fails: input that is not valid only keeps Complete false.
func (s *Scanner) Write(piece []byte) (int, error) {
	for i := 0; i < len(piece) && s.state != invalid; i++ {
		if s.state == inString && !s.keeping {
			for i < len(piece)-1 && piece[i] >= ' ' && piece[i] != '"' && piece[i] != '\\' {
				i++
			}
		}
		s.at = s.written + int64(i)
		s.state = s.step(piece[i])
	}
	s.written += int64(len(piece))
	return len(piece), nil
}

func (s *Scanner) step(char byte) state {
	switch s.state {
	case inString, inEscape, inHexDigits:
		return s.stepString(char)
	case inWord:
		return s.stepWord(char)
	case inNumber:
		return s.stepNumber(char)
	}
	return s.stepBetween(s.state, char)
}

// stepBetween handles the characters between strings, numbers and words.
func (s *Scanner) stepBetween(at state, char byte) state {
	if s.spanned != nil && at == afterValue && len(s.closers) == 1 && (char == ',' || char == '}') {
		s.spanned.end, s.spanned = s.at, nil
	}
	switch {
	case char == ' ' || char == '\t' || char == '\r' || char == '\n':
		return at
	case at == beforeObject && char == '{':
		return s.open('}', beforeKeyOrEnd)
	case (at == beforeKeyOrEnd || at == beforeValueOrEnd || at == afterValue) && char == s.closers[len(s.closers)-1]:
		s.closers = s.closers[:len(s.closers)-1]
		if len(s.closers) == 0 {
			return afterObject
		}
		return afterValue
	case (at == beforeKeyOrEnd || at == beforeKey) && char == '"':
		return s.beginString(true, len(s.closers) == 1)
	case at == beforeColon && char == ':':
		return beforeValue
	case at == beforeValue || at == beforeValueOrEnd:
		return s.beginValue(char)
	case at == afterValue && char == ',' && s.closers[len(s.closers)-1] == '}':
		return beforeKey
	case at == afterValue && char == ',':
		return beforeValue
	}
	return invalid
}

func (s *Scanner) open(closer byte, next state) state {
	s.closers = append(s.closers, closer)
	if len(s.closers) > maxDepth {
		return invalid
	}
	return next
}

func (s *Scanner) beginValue(char byte) state {
	wanted := len(s.closers) == 1 && s.key >= 0
	if wanted {
		s.values[s.key], s.truths[s.key] = s.values[s.key][:0], char == 't' // of two equal keys, the last counts
		s.spanned = &s.spans[s.key]
		s.spanned.start = s.at
	}
	switch char {
	case '"':
		return s.beginString(false, wanted)
	case '{':
		return s.open('}', beforeKeyOrEnd)
	case '[':
		return s.open(']', beforeValueOrEnd)
	}
	for _, word := range []string{"true", "false", "null", "NaN", "Infinity"} {
		if char == word[0] {
			s.word = word[1:]
			return inWord
		}
	}
	s.number = beforeNumber
	return s.stepNumber(char)
}

func (s *Scanner) beginString(isKey, keep bool) state {
	s.inKey, s.keeping, s.text = isKey, keep, append(s.text[:0], '"')
	if isKey {
		s.key = -1
	}
	return inString
}

func (s *Scanner) stepString(char byte) state {
	if s.keeping {
		s.text = append(s.text, char)
		s.keeping = len(s.text) <= maxString
	}
	switch {
	case s.state == inEscape && char == 'u':
		s.hexDigits = 4
		return inHexDigits
	case s.state == inEscape && strings.IndexByte(`"\/bfnrt`, char) >= 0:
		return inString
	case s.state == inHexDigits && strings.IndexByte("0123456789abcdefABCDEF", char) >= 0:
		s.hexDigits--
		if s.hexDigits == 0 {
			return inString
		}
		return inHexDigits
	case s.state != inString || char < ' ':
		return invalid
	case char == '\\':
		return inEscape
	case char == '"':
		return s.endString()
	}
	return inString
}

func (s *Scanner) endString() state {
	if !s.inKey {
		if s.keeping {
			s.values[s.key] = append(s.values[s.key], s.text...)
		}
		return afterValue
	}
	if s.keeping {
		name := unquote(s.text)
		s.key = slices.IndexFunc(s.keys, func(key string) bool { return key == string(name) })
	}
	return beforeColon
}

func (s *Scanner) stepWord(char byte) state {
	if char != s.word[0] {
		return invalid
	}
	s.word = s.word[1:]
	if s.word == "" {
		return afterValue
	}
	return inWord
}

// unquote takes a string that is known to be valid, or nothing.
func unquote(quoted []byte) []byte {
	if len(quoted) == 0 {
		return nil
	}
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	var text string
	_ = json.Unmarshal(quoted, &text)
	return []byte(text)
}
