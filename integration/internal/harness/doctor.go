package harness

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"io"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gaiad/internal/safefile"
	"gaiad/internal/testkit"
)

// Diagnosis is the output of `gaiad doctor --json`.
type Diagnosis struct {
	Healthy         bool
	Checks          []struct{ Name, State, Summary string }
	Problems, Notes []Finding
}

type Finding struct{ Check, Subject, Cause, Fix string }

func (d Diagnosis) StateOf(name string) string {
	for _, check := range d.Checks {
		if check.Name == name {
			return check.State + ": " + check.Summary
		}
	}
	return ""
}

// NewPatient is a home in which the doctor finds no problem.
func NewPatient(t *testing.T) (*Scratch, *Lemond) {
	t.Parallel()
	s := NewScratch(t)
	s.Setenv("GAIA_PYTHON=" + filepath.Join(s.Dir, "no-python")) // so that the machine's own GAIA is not found
	return s, s.InstallLemonade(PinnedLemonade)
}

func (s *Scratch) Doctor() Diagnosis {
	s.T.Helper()
	return s.DiagnosisOf(s.Command("doctor", "--json"))
}

func (s *Scratch) DiagnosisOf(cmd *exec.Cmd) Diagnosis {
	s.T.Helper()
	got := s.Begin(cmd).Wait()
	testkit.Equal(s.T, "stderr", got.Stderr, "")
	found := Parse[Diagnosis](s.T, got.Stdout)
	testkit.Equal(s.T, "exit code", got.Code, min(len(found.Problems), 1))
	testkit.Equal(s.T, "healthy", found.Healthy, len(found.Problems) == 0)
	return found
}

func (s *Scratch) WantHealthy() Diagnosis {
	s.T.Helper()
	found := s.Doctor()
	if !found.Healthy {
		s.T.Fatalf("problems: %+v", found.Problems)
	}
	return found
}

// WantProblem requires one problem and no other, whose cause and fix have every part between them.
func (s *Scratch) WantProblem(check string, parts ...string) Finding {
	s.T.Helper()
	return s.OnlyProblem(s.Doctor(), check, parts...)
}

func (s *Scratch) OnlyProblem(found Diagnosis, check string, parts ...string) Finding {
	s.T.Helper()
	if len(found.Problems) != 1 || found.Problems[0].Check != check {
		s.T.Fatalf("want one problem, of the %s check; got %+v", check, found)
	}
	testkit.Contains(s.T, found.Problems[0].Cause+"\n"+found.Problems[0].Fix, parts...)
	return found.Problems[0]
}

// Apply pastes into a shell each command of the fix, and returns what they printed.
func (s *Scratch) Apply(found Finding) (stdout string) {
	s.T.Helper()
	OnlyOn(s.T, "the fixes are run with sh", "linux", "darwin")
	parts := strings.Split(found.Fix, "`")
	if len(parts) < 3 {
		s.T.Fatalf("no command in %q", found.Fix)
	}
	for i := 1; i < len(parts); i += 2 {
		stdout += s.shell(parts[i])
	}
	return stdout
}

func (s *Scratch) shell(command string) string {
	s.T.Helper()
	got := s.Begin(s.CommandOf("/bin/sh", "-c", `PATH="$0:$PATH"; `+command, filepath.Dir(s.Program))).Wait()
	if got.Code != 0 {
		s.T.Fatalf("%s: exit %d\n%s%s", command, got.Code, got.Stdout, got.Stderr)
	}
	return got.Stdout
}

// Cure applies a fix, and requires that it worked.
func (s *Scratch) Cure(found Finding) Diagnosis {
	s.T.Helper()
	s.Apply(found)
	return s.WantHealthy()
}

// Only narrows a fix that offers a choice to one of its commands.
func (f Finding) Only(index int) Finding {
	f.Fix = "`" + strings.Split(f.Fix, "`")[2*index+1] + "`"
	return f
}

func (s *Scratch) WantNote(found Diagnosis, check string, parts ...string) Finding {
	s.T.Helper()
	i := slices.IndexFunc(found.Notes, func(note Finding) bool { return note.Check == check })
	if i < 0 {
		s.T.Fatalf("no note of the %s check in %+v", check, found.Notes)
	}
	testkit.Contains(s.T, found.Notes[i].Cause+"\n"+found.Notes[i].Fix, parts...)
	return found.Notes[i]
}

// Bundle is the content of an archive, by name.
type Bundle map[string]string

func (s *Scratch) Diagnostics(args ...string) Bundle {
	s.T.Helper()
	return ReadBundle(s.T, strings.TrimSpace(s.Must(append([]string{"diagnostics"}, args...)...)))
}

func ReadBundle(t testing.TB, path string) Bundle {
	t.Helper()
	private, err := safefile.IsPrivate(path)
	testkit.Check(t, err)
	testkit.Equal(t, "the bundle is private", private, true)
	unpacked, err := gzip.NewReader(strings.NewReader(testkit.ReadFile(t, path)))
	testkit.Check(t, err)
	files := Bundle{}
	for archive := tar.NewReader(unpacked); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		testkit.Check(t, err)
		content, err := io.ReadAll(archive)
		testkit.Check(t, err)
		files[header.Name] = string(content)
	}
}

func (b Bundle) Names() string { return strings.Join(slices.Sorted(maps.Keys(b)), " ") }

func (b Bundle) WantNone(t testing.TB, texts ...string) {
	t.Helper()
	for name, content := range b {
		for _, text := range texts {
			if strings.Contains(content, text) {
				t.Errorf("%s has %q", name, text)
			}
		}
	}
}
