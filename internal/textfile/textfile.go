// Package textfile reads JSON and TOML files as people's editors save them.
package textfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"gaiad/internal/plain"
	"gaiad/internal/safefile"
)

// MaxSize is the largest file that Read accepts.
const MaxSize = 16 << 20

// SyntaxError is a fault in a file's content, as opposed to a failure to read it.
type SyntaxError struct {
	Path         string
	Line, Column int    // from 1; 0 when the fault has no one place
	Key          string // in TOML, the key at that place, if it is known
	UnknownKey   bool
	Reason       string
}

func (e *SyntaxError) Error() string {
	if e.Line == 0 {
		return e.Path + ": " + e.Reason
	}
	place := fmt.Sprintf("%s, line %d, column %d", e.Path, e.Line, e.Column)
	if e.Key != "" {
		place += fmt.Sprintf(", key %.64q", e.Key)
	}
	return place + ": " + e.Reason
}

// Read returns a file's text as UTF-8 without a byte-order mark. Line endings are kept.
func Read(path string) ([]byte, error) { return ReadUpTo(path, MaxSize) }

// ReadUpTo is Read with a lower limit on the file's size.
func ReadUpTo(path string, limit int64) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, &SyntaxError{Path: path, Reason: "this is not a regular file"} // opening a pipe would block
	}
	file, err := safefile.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	raw, err := io.ReadAll(io.LimitReader(file, limit+1))
	if err != nil {
		return nil, err
	}
	if int64(len(raw)) > limit {
		return nil, &SyntaxError{Path: path, Reason: "the file is over the limit of " + plain.Bytes(limit)}
	}
	return ToUTF8(path, raw)
}

// Decode returns text as UTF-8, following a byte-order mark if there is one. Bytes that are not text become U+FFFD.
func Decode(raw []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), raw) // these decoders never fail
	return text
}

// ToUTF8 is Decode for a file, which may be written back: it refuses bytes that would be lost. The path is only for errors.
func ToUTF8(path string, raw []byte) ([]byte, error) {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	_, valid, err := transform.Bytes(encoding.UTF8Validator, text)
	if err != nil {
		return nil, errorAt(path, text, valid, "this is not UTF-8 text; save the file as UTF-8")
	}
	return text, nil
}

// ReadJSON decodes the file into value, ignoring keys that value does not have.
func ReadJSON(path string, value any) error {
	text, err := Read(path)
	if err != nil {
		return err
	}
	return ParseJSON(path, text, value)
}

// ParseJSON is ReadJSON for text that has been read already.
func ParseJSON(path string, text []byte, value any) error {
	if len(bytes.TrimSpace(text)) == 0 {
		return &SyntaxError{Path: path, Line: 1, Column: 1, Reason: "the file is empty"}
	}
	err := json.Unmarshal(text, value)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return errorAt(path, text, int(syntax.Offset)-1, syntax.Error())
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return errorAt(path, text, int(mismatch.Offset)-1, DescribeMismatch(mismatch))
	}
	if err != nil {
		return &SyntaxError{Path: path, Reason: err.Error()}
	}
	return nil
}

func describeType(goType string) string {
	switch {
	case goType == "bool":
		return "true or false"
	case goType == "string":
		return "a string"
	case goType == "slice":
		return "an array"
	case goType == "float64":
		return "a number"
	case strings.HasPrefix(strings.TrimPrefix(goType, "u"), "int"):
		return "a whole number"
	}
	return "an object"
}

// DescribeMismatch words a JSON type error for someone who does not know our Go types.
func DescribeMismatch(mismatch *json.UnmarshalTypeError) string {
	subject := "the value"
	if mismatch.Field != "" {
		subject = fmt.Sprintf("%q", mismatch.Field)
	}
	return fmt.Sprintf("%s must be %s, found %s", subject, describeType(mismatch.Type.Kind().String()), mismatch.Value)
}

func errorAt(path string, text []byte, offset int, reason string) error {
	before := text[:min(max(offset, 0), len(text))]
	lineStart := bytes.LastIndexByte(before, '\n') + 1
	return &SyntaxError{
		Path:   path,
		Line:   bytes.Count(before, []byte("\n")) + 1,
		Column: utf8.RuneCount(before[lineStart:]) + 1,
		Reason: reason,
	}
}
