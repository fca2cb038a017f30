package textfile

import (
	"fmt"
	"testing"

	"github.com/pelletier/go-toml/v2"

	"gaiad/internal/testkit"
)

type everyType struct {
	sample
	On      bool              `toml:"on,omitempty"`
	Seconds *float64          `toml:"seconds"`
	List    []string          `toml:"list"`
	Env     map[string]string `toml:"env"`
}

func TestParseTOML(t *testing.T) {
	t.Run("every type is read or refused as the library does it", func(t *testing.T) {
		for _, key := range []string{"name", "count", "COUNT", "on", "seconds", "list", "env", "other"} {
			for _, value := range []string{"'a'", "65", "1.5", "nan", "true", "2027-03-01", "[]", "['a']", "[1]", "{a = 'b'}", "{a = 1}"} {
				text := key + " = " + value
				var got, want everyType
				err, wantErr := ParseTOML("file", []byte(text), &got), toml.Unmarshal([]byte(text), &want)
				testkit.Equal(t, text+" is refused", err != nil, wantErr != nil)
				if err == nil {
					gotText, _ := toml.Marshal(got)
					wantText, _ := toml.Marshal(want)
					testkit.Equal(t, text, string(gotText), string(wantText))
				}
			}
		}
	})
	t.Run("a fault has its place and key, and the other keys are still read", func(t *testing.T) {
		for text, want := range map[string]string{
			"[env]\nA = 1": `line 3, column 5, key "env": the value must be a table in which each value is a string`,
			"[on]":         `line 2, column 1, key "on": the value must be true or false`,
			"a.b = 1":      `line 2, column 7, key "a": the key is unknown`,
		} {
			var got everyType
			testkit.ErrorContains(t, ParseStrictTOML("file", fmt.Append(nil, "count = 2\n", text), &got), want)
			testkit.Equal(t, "count", got.Count, 2)
		}
	})
}
