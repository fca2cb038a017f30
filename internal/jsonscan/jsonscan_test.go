package jsonscan

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"gaiad/internal/testkit"
)

func scan(text string, pieceSize int) *Scanner {
	s := New("type", "id")
	for rest := []byte(text); len(rest) > 0; rest = rest[min(pieceSize, len(rest)):] {
		_, _ = s.Write(rest[:min(pieceSize, len(rest))])
	}
	return s
}

func TestPythonsNumbersAreValid(t *testing.T) {
	s := scan(`{"a": NaN, "b": [Infinity, -Infinity], "type": "final"}`, 1)
	testkit.Equal(t, "complete", s.Complete(), true)
	testkit.Equal(t, "type", s.Value("type"), "final")
}

func TestALongValueCountsAsAbsentAndTakesNoMemory(t *testing.T) {
	s := scan(`{"type":"`+strings.Repeat("x", 1<<20)+`","id":"7"}`, 4096)
	testkit.Equal(t, "type", s.Value("type"), "")
	testkit.Equal(t, "id", s.Value("id"), "7")
	testkit.Equal(t, "its buffer stayed small", cap(s.text) < 4*maxString, true)
}

var pythonOnly = regexp.MustCompile(`NaN|Infinity`)

// FuzzScanner holds the scanner to encoding/json, however the input is split.
func FuzzScanner(f *testing.F) {
	for _, seed := range []string{
		`{}`, `[]`, `"type"`, `{"type":"final"}`, ` {"a":{"type":"no"},"b":["type",{"id":"no"}],"type" : "yes"} `,
		`{"ty\u0070e":"fin\u0061l\n"}`, `{"type":"a","type":1}`, `{"type":"a"}x`, `{"type":"a",}`, `{"a":"\x"}`, `{"a":"\u12g4"}`,
		`{"a":[-0,1.5e+3,0.0,1E9,true,false,null]}`, `{"a":01}`, `{"a":1.}`, `{"a":-}`, `{"a":[}]}`, `{"a":tru}`, "{\"a\":\"\t\"}",
	} {
		f.Add(seed, uint8(0))
		f.Add(seed, uint8(200))
	}
	f.Fuzz(func(t *testing.T, text string, pieceSize uint8) {
		s := scan(text, int(pieceSize)+1)
		var object map[string]json.RawMessage
		valid := json.Unmarshal([]byte(text), &object) == nil && object != nil
		if s.Complete() != valid && (valid || !pythonOnly.MatchString(text)) {
			t.Fatalf("complete = %v for %q", s.Complete(), text)
		}
		if valid && utf8.ValidString(text) && len(text) < maxString {
			var want string
			_ = json.Unmarshal(object["type"], &want)
			testkit.Equal(t, "type", s.Value("type"), want)
		}
	})
}
