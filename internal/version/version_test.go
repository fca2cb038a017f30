package version

import (
	"cmp"
	"path/filepath"
	"testing"

	"gaiad/internal/testkit"
)

func TestOrder(t *testing.T) {
	rising := [][]string{
		{"", "0", "junk", "0.x"},
		{"0.9.0"},
		{"1.0.0-alpha", "1-alpha+7"},
		{"1.0.0-rc10"},
		{"1.0.0-rc2"},
		{"1", "v1.0.0", "1.0.0+build-5", "01.00", " 1.0 "},
		{"1.0.0.1"},
		{"11.8.1"},
		{"2026.9.0"},
		{"2026.40.0"},
		{"99999999999999999999999"},
	}
	for i, left := range rising {
		for j, right := range rising {
			for _, a := range left {
				for _, b := range right {
					testkit.Equal(t, a+" against "+b, Compare(a, b), cmp.Compare(i, j))
				}
			}
		}
	}
}

func TestValid(t *testing.T) {
	for v, want := range map[string]bool{
		"1": true, "v2026.40.0": true, "1.2.3-rc.1+build-5": true,
		"": false, "v": false, "1..2": false, "1.x": false, "../1": false, "1.2-": false, "1.2\n": false, "1-a/b": false,
	} {
		testkit.Equal(t, "Valid("+v+")", Valid(v), want)
	}
}

func FuzzCompare(f *testing.F) {
	f.Add("1.2.3-rc1", "v1.2+x", "1.2.3")
	f.Fuzz(func(t *testing.T, a, b, c string) {
		testkit.Equal(t, "the reverse order", Compare(b, a), -Compare(a, b))
		if Compare(a, b) <= 0 && Compare(b, c) <= 0 && Compare(a, c) > 0 {
			t.Errorf("%q, %q and %q form a circle", a, b, c)
		}
		if Valid(a) && (!filepath.IsLocal(a) || filepath.Base(a) != a) {
			t.Errorf("%q is valid, but no plain file name", a)
		}
	})
}
