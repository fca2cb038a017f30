package tomledit

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"

	"gaiad/internal/testkit"
)

type job struct {
	Cron string            `toml:"cron"`
	Args map[string]string `toml:"args,omitempty"`
}

const jobs = `# My jobs
[jobs.a] # first
x = 1

# About b
[jobs."b.c"]
# inside
x = """
[jobs.fake]
"""

[other]
y = 2

[jobs."b.c".args]
to = 1
`

var edits = []struct{ verb, path, before, after string }{
	{"set", "a", "", "a = 7\n"},
	{"set", "a", "# about\n a\t=  [\n 1, # one\n] # why\nb = 2", "# about\n a\t=  7 # why\nb = 2\n"},
	{"set", "a", "'a' = '#' # why\n", "'a' = 7 # why\n"},
	{"set", "a", "# only a comment", "# only a comment\na = 7\n"},
	{"set", "a", "b = 1\n\n[t]\na = 1\n", "b = 1\na = 7\n\n[t]\na = 1\n"},
	{"set", "a", "# file\n\n# table\n[t]\n", "# file\n\na = 7\n\n# table\n[t]\n"},
	{"set", "t/a", "[t] # c\n\n[u]\n", "[t] # c\na = 7\n\n[u]\n"},
	{"set", "t/a", "t.b = 1\n[u]\n", "t.b = 1\nt.a = 7\n[u]\n"},
	{"set", "t/u/a", "t = {b = 1} # c\n", "t = {b = 1, u = {a = 7}} # c\n"},
	{"set", "t/it's/a", "b = 1\n", "b = 1\n\n[t.\"it's\"]\na = 7\n"},
	{"set", "t/u", "[t]\n[t.u]\nb = 1\n", "[t]\nu = 7\n"},
	{"delete", "a", "# stays\na = 1 # goes\nb = 2\n", "# stays\nb = 2\n"},
	{"delete", "t/a", "t = {a = 1, b = 2}\n", "t = {b = 2}\n"},
	{"delete", "t", "t.a = 1\nu = 1\nt.b = 2\n", "u = 1\n"},
	{"delete", "jobs/fake", jobs, jobs},
	{"delete", "jobs/b.c", jobs, "# My jobs\n[jobs.a] # first\nx = 1\n\n[other]\ny = 2\n"},
	{"delete", "jobs/a", jobs, strings.Replace(jobs, "[jobs.a] # first\nx = 1\n", "", 1)},
	{"add", "jobs/my job", "# c\n[jobs]\n", "# c\n[jobs]\n\n[jobs.'my job']\ncron = \"a\\nb\\u001B\"\nargs = {to = 'me'}\n"},
	{"add", "jobs/a", "jobs = {}\n", "jobs = {a = {cron = \"a\\nb\\u001B\", args = {to = 'me'}}}\n"},
}

func apply(verb, text, path string) ([]byte, error) {
	parts := strings.Split(path, "/")
	switch verb {
	case "set":
		return Set([]byte(text), parts, 7)
	case "delete":
		return Delete([]byte(text), parts)
	}
	return AddTable([]byte(text), parts, job{"a\nb\x1b", map[string]string{"to": "me"}})
}

func TestEditsKeepTheRestAsWritten(t *testing.T) {
	for _, test := range edits {
		for _, newline := range []string{"\n", "\r\n"} {
			if !strings.Contains(test.before, "\n") {
				newline = "\n"
			}
			got, err := apply(test.verb, strings.ReplaceAll(test.before, "\n", newline), test.path)
			testkit.Check(t, err)
			testkit.Equal(t, test.verb+" "+test.path, string(got), strings.ReplaceAll(test.after, "\n", newline))
		}
	}
}

func TestImpossibleEditsAreRefused(t *testing.T) {
	for text, want := range map[string]string{"t = 1": "not a table", "[[t]]": "array of tables", "t = ": "cannot change t.a", "b=1\nb=2": "already"} {
		_, err := apply("set", text, "t/a")
		testkit.ErrorContains(t, err, want)
	}
	_, err := apply("add", jobs, "jobs/b.c")
	testkit.Equal(t, "a taken name", errors.Is(err, ErrExists), true)
	_, err = Set(nil, []string{"a"}, nil)
	testkit.ErrorContains(t, err, "cannot change a")
}

// leaves flattens a document, leaving out what lies at or under skip.
func leaves(table map[string]any, prefix, skip string, found map[string]string) map[string]string {
	for name, value := range table {
		path := prefix + fmt.Sprintf("%q", name)
		if inner, isTable := value.(map[string]any); path != skip && isTable {
			leaves(inner, path, skip, found)
		} else if path != skip {
			found[path] = fmt.Sprint(value)
		}
	}
	return found
}

func FuzzAnEditChangesOnlyItsOwnKey(f *testing.F) {
	for _, test := range edits {
		f.Add(test.verb, test.before, test.path)
	}
	f.Add("set", "a = 1\r", "b") // an edit finishes the last line
	f.Fuzz(func(t *testing.T, verb, text, path string) {
		edited, err := apply(verb, text, path)
		if err != nil || !utf8.ValidString(path) {
			return
		}
		var before, after map[string]any
		testkit.Check(t, errors.Join(toml.Unmarshal([]byte(text+"\n"), &before), toml.Unmarshal(edited, &after)))
		skip := strings.ReplaceAll(fmt.Sprintf("%q", path), "/", `""`)
		testkit.Equal(t, "the other keys", fmt.Sprint(leaves(after, "", skip, map[string]string{})), fmt.Sprint(leaves(before, "", skip, map[string]string{})))
		if got := leaves(after, "", "", map[string]string{})[skip]; verb == "set" || verb == "delete" {
			testkit.Equal(t, "the key itself", got, map[string]string{"set": "7"}[verb])
		}
	})
}
