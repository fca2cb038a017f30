package tomledit

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"

	"gaiad/internal/testkit"
)

func FuzzDecodeAgreesWithTheLibrary(f *testing.F) {
	lines := []string{"", "[a]", "[a.b]", "[[a]]", "[[a.b]]", "[a.b.c]", "a = 1", "b = 1", "a.b = 1", "b.c = 1", "a = {b = 1}", "a = [{b = 1}]"}
	f.Add(jobs)
	f.Add("a = [1, 0x1f, 1_0.5e3, -inf, true, 2027-03-01, 09:00:00, 2027-03-01 09:00:00, 2027-03-01T09:00:00+02:00, [], {}]")
	for _, bad := range []string{"a = 01", "a = 2027-02-30", "a = {b = 1, b = 2}", "a = {b = {}, b.c = 2}", "a = 99999999999999999999", "a = '"} {
		f.Add(bad)
	}
	for _, first := range lines {
		for _, second := range lines {
			for _, third := range lines {
				f.Add(first + "\n" + second + "\n" + third)
			}
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		want := map[string]any{}
		wantErr := toml.Unmarshal([]byte(text), &want)
		got, err := Decode([]byte(text))
		if strings.Count(text, ".") >= maxKeyParts {
			return
		}
		testkit.Equal(t, fmt.Sprintf("it is refused (%v, %v)", err, wantErr), err != nil, wantErr != nil)
		if err == nil {
			testkit.Equal(t, "the values", fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want))
		}
	})
}

func TestDecodeSaysWhere(t *testing.T) {
	for text, want := range map[string]string{
		"[a]\n\n[a]": `line 3, column 2: "a" is already defined`, "a = 1\nb = yes\n": "line 2, column 5", "\na = 2027-02-30": "line 2, column 5",
		"a = 1\n[b": "line 2",
	} {
		_, err := Decode([]byte(text))
		testkit.ErrorContains(t, err, want)
	}
}
