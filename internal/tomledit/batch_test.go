package tomledit

import (
	"strings"
	"testing"

	"gaiad/internal/testkit"
)

func TestSetAllIsSetRepeated(t *testing.T) {
	const text = "# top\n[s]\ninline = {x = 1}\ndotted.x = 1\n\n[s.a]\nx = 1 # why\n\n[s.a.sub]\nx = 1\n\n# about b\n[s.'b.c']\nx = 1"
	changes := []Change{
		{[]string{"s", "b.c", "y"}, "new"}, {[]string{"s", "a", "y"}, true}, {[]string{"s", "a", "z"}, 3}, {[]string{"s", "a", "x"}, 2},
		{[]string{"s", "inline", "y"}, 2}, {[]string{"s", "dotted", "y"}, 2}, {[]string{"s", "absent", "y"}, 2},
	}
	for _, newline := range []string{"\n", "\r\n"} {
		want := []byte(strings.ReplaceAll(text, "\n", newline))
		got, err := SetAll(want, changes)
		testkit.Check(t, err)
		for _, change := range changes {
			want, err = Set(want, change.Path, change.Value)
			testkit.Check(t, err)
		}
		testkit.Equal(t, "the text", string(got), string(want))
	}
}

func TestSetAllRemovesKeysWithNoValue(t *testing.T) {
	got, err := SetAll([]byte("[s]\ninline = {x = 1, y = 2}\n[s.a]\ny = 1\nx = 1 # why\n"), []Change{
		{[]string{"s", "a", "z"}, 3}, {[]string{"s", "a", "x"}, nil}, {[]string{"s", "a", "absent"}, nil},
		{[]string{"s", "inline", "x"}, nil}, {[]string{"s", "inline", "absent"}, nil},
	})
	testkit.Check(t, err)
	testkit.Equal(t, "the text", string(got), "[s]\ninline = {y = 2}\n[s.a]\ny = 1\nz = 3\n")
}
