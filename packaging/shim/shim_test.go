package shim

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gaiad/internal/home"
	"gaiad/internal/testkit"
)

func FuzzProgramSurvivesTheFile(f *testing.F) {
	for _, seed := range []string{"/usr/bin/gaiad", `C:\Users\Zoë's "x"\gaiad.exe`, "a\nimport os\r\xff", programLabel + `"`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, program string) {
		_, _ = programIn(program)
		text := render(program)
		got, err := programIn(text)
		testkit.Check(t, err)
		testkit.Equal(t, "the program", got, program)
		testkit.Equal(t, "lines", strings.Count(text, "\n"), 3)
		if strings.ContainsFunc(text, func(char rune) bool { return char != '\n' && (char < ' ' || char > '~') }) {
			t.Errorf("not printable ASCII: %q", text)
		}
	})
}

func TestFormat1StillOpens(t *testing.T) {
	paths := home.Paths{Host: t.TempDir()}
	testkit.WriteFile(t, paths.InHost(recordFile.Name), testkit.ReadFile(t, "testdata/shims-format-1.json"))
	statuses, err := List(paths)
	testkit.Check(t, err)
	want := Status{
		Python: "/home/zoë/.gaia/venv/bin/python", State: NotInstalled,
		File: "/home/zoë/.gaia/venv/lib/python3.12/site-packages/gaiad-shim.pth",
	}
	if !slices.Equal(statuses, []Status{want}) {
		t.Errorf("got %v, want %v", statuses, want)
	}
}

func TestANewerOrDamagedListIsReportedAndKept(t *testing.T) {
	for text, want := range map[string]string{`{"format": 2, "shims": 7}`: "a newer gaiad", `{"format": 1, "shi`: "damaged"} {
		paths := home.Paths{Host: t.TempDir()}
		testkit.WriteFile(t, paths.InHost(recordFile.Name), text)
		_, err := RemoveAll(paths, false)
		testkit.ErrorContains(t, err, want, recordFile.Name)
		testkit.Equal(t, "the list", testkit.ReadFile(t, paths.InHost(recordFile.Name)), text)
	}
}

func TestRemoveAllDeletesOnlyShims(t *testing.T) {
	dir := t.TempDir()
	paths := home.Paths{Host: filepath.Join(dir, "host")}
	files, err := RemoveAll(paths, false)
	testkit.Check(t, err)
	testkit.Equal(t, "an empty home was touched", len(files) > 0 || testkit.Exists(paths.Host), false)

	self, err := os.Executable()
	testkit.Check(t, err)
	active := testkit.WriteFile(t, filepath.Join(dir, "a", fileName), render(self))
	stale := testkit.WriteFile(t, filepath.Join(dir, "b", fileName), render(filepath.Join(dir, "gone")))
	foreign := testkit.WriteFile(t, filepath.Join(dir, "c", fileName), "/someone/else\n")
	misnamed := testkit.WriteFile(t, filepath.Join(dir, "d", "notes.txt"), render(self))
	testkit.Check(t, updateRecord(paths, func([]entry) []entry {
		return []entry{{File: active}, {File: stale}, {File: foreign}, {File: filepath.Join(dir, "e", fileName)}, {File: misnamed}}
	}))

	for _, dryRun := range []bool{true, false} {
		statuses, err := List(paths)
		testkit.Check(t, err)
		for i, want := range []State{Active, ProgramGone, Unreadable, NotInstalled} {
			testkit.Equal(t, statuses[i].File, statuses[i].State, want)
		}
		files, err := RemoveAll(paths, dryRun)
		testkit.Check(t, err)
		if !slices.Equal(files, []string{active, stale}) {
			t.Errorf("removed %q", files)
		}
		for _, file := range []string{active, stale, paths.InHost(recordFile.Name)} {
			testkit.Equal(t, file+" exists", testkit.Exists(file), dryRun)
		}
	}
	testkit.Equal(t, "others' files exist", testkit.Exists(foreign) && testkit.Exists(misnamed), true)
}
