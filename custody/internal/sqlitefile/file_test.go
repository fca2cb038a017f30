package sqlitefile

import (
	"path/filepath"
	"strings"
	"testing"

	"gaiad/internal/testkit"
)

const fixture = "../../testdata/custody.db"

func memories(t *testing.T, main, log string) (texts []string, err error) {
	path := testkit.WriteFile(t, filepath.Join(t.TempDir(), "test.db"), main)
	testkit.WriteFile(t, path+"-wal", log)
	file, err := Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	err = file.Scan("memory", func(row Row) error { texts = append(texts, row.Column(3).Text); return nil })
	return texts, err
}

func TestOnlyWholeCommitsOfTheLogCount(t *testing.T) {
	main, log := testkit.ReadFile(t, fixture), testkit.ReadFile(t, fixture+"-wal")
	for name, test := range map[string]struct {
		main, log string
		want      int
	}{
		"the whole log":       {main, log, 61},
		"no log":              {main, "", 60},
		"a torn first commit": {main, log[:700], 60},
		"a bad checksum":      {main, log[:100] + "?" + log[101:], 60},
		"an empty database":   {"", "", 0},
	} {
		texts, err := memories(t, test.main, test.log)
		testkit.Check(t, err)
		testkit.Equal(t, name, len(texts), test.want)
		for i, text := range texts[:min(len(texts), 60)] {
			testkit.Equal(t, name, text, strings.Repeat("é", 7*(i+1)))
		}
	}
	_, err := memories(t, main[:len(main)/2], "")
	testkit.ErrorContains(t, err, "is missing")
}

// FuzzScan overwrites part of the database or its log. That must not end in a panic or a hang.
func FuzzScan(f *testing.F) {
	main, log := testkit.ReadFile(f, fixture), testkit.ReadFile(f, fixture+"-wal")
	for page := range uint(30) {
		f.Add(page*512+page%14, []byte{5, 255})
	}
	f.Fuzz(func(t *testing.T, offset uint, patch []byte) {
		both := []byte(main + log)
		copy(both[offset%uint(len(both)):], patch)
		_, _ = memories(t, string(both[:len(main)]), string(both[len(main):]))
	})
}
