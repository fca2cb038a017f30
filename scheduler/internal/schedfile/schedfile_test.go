package schedfile

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"gaiad/internal/home"
	"gaiad/internal/testkit"
	"gaiad/internal/tomledit"
)

func TestEachHomeHasItsOwnFile(t *testing.T) {
	user, other := t.TempDir(), t.TempDir()
	for variable, want := range map[string]string{
		"":                 filepath.Join(user, ".gaia", "schedules.toml"),
		"GAIA_HOME":        filepath.Join(other, "schedules.toml"),
		"GAIA_DAEMON_HOME": filepath.Join(other, "gaiad-schedules.toml"),
	} {
		paths, err := home.ResolveFrom(func(name string) string { return map[string]string{"HOME": user, variable: other}[name] })
		testkit.Check(t, err)
		testkit.Equal(t, variable, In(paths).Path, want)
	}
}

func TestAnInvalidEntryIsNamed(t *testing.T) {
	for table, want := range map[string]string{
		`1`: "a table", `{cron = 5, prompt = "p"}`: "cron must be text", `{cron = "* * * * *"}`: "a prompt or a skill",
		`{prompt = "p"}`: "cron or at", `{cron = "@daily", prompt = "p"}`: "5 fields", `{enabled = "no"}`: "true or false",
		`{last_run = "noon"}`: "last_run must be a time", `{sink_args = "x"}`: "sink_args must be a table",
	} {
		parsed, err := parse("f", []byte("[schedules]\nx = "+table), time.UTC)
		testkit.Check(t, err)
		testkit.ErrorContains(t, parsed.Entries["x"].Problem, want)
	}
}

func TestAnEditThatTakesNoLockIsKept(t *testing.T) {
	f := File{Path: testkit.WriteFile(t, filepath.Join(t.TempDir(), "schedules.toml"), "# one\n")}
	loaded := f.Load(Contents{}, time.UTC)
	testkit.Check(t, loaded.Err)
	err := f.Rewrite(&loaded, func([]byte) ([]byte, error) {
		testkit.WriteFile(t, f.Path, "# two\n")
		return []byte("# ours\n"), nil
	})
	testkit.Equal(t, "an edit during ours is noticed", errors.Is(err, ErrChanged), true)
	err = f.Rewrite(&loaded, func([]byte) ([]byte, error) { return nil, nil })
	testkit.Equal(t, "so is one before it", errors.Is(err, ErrChanged), true)
	testkit.Equal(t, "the file", testkit.ReadFile(t, f.Path), "# two\n")
}

func TestAnEditWithinOneTimestampIsSeen(t *testing.T) {
	f, stamp := File{Path: filepath.Join(t.TempDir(), "schedules.toml")}, time.Now()
	var loaded Contents
	for _, name := range []string{"a", "b"} {
		testkit.WriteFile(t, f.Path, "[schedules."+name+"]\n")
		testkit.Check(t, os.Chtimes(f.Path, stamp, stamp))
		loaded = f.Load(loaded, time.UTC)
		testkit.Check(t, loaded.Err)
		testkit.Equal(t, "the entry", loaded.Entries[name].Name, name)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("[schedules.a]\ncron = '* * * * *'\nprompt = 'p'\nlast_run = 2026-01-01T00:00:00\nsink_args = {to = 1}", "a\"'.\n\x1b\x7f")
	f.Fuzz(func(t *testing.T, text, name string) {
		_, _ = parse("f", []byte(text), time.UTC)
		name = "n" + string([]rune(name)) // JSON has made it valid
		entry := Entry{Name: name, Cron: "* * * * *", Prompt: name, CreatedAt: time.UnixMicro(1).UTC()}
		written, err := tomledit.AddTable(nil, entry.Key(), entry.Table())
		testkit.Check(t, err)
		parsed, err := parse("f", written, time.UTC)
		testkit.Check(t, err)
		testkit.Equal(t, "the prompt", parsed.Entries[name].Prompt, name)
		testkit.Equal(t, "the time", parsed.Entries[name].CreatedAt, entry.CreatedAt)
	})
}
