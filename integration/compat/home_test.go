package compat

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gaiad/integration/internal/harness"
	"gaiad/internal/testkit"
)

// scratchMark stands for the scratch folder in a recorded home.
const scratchMark = "/SCRATCH"

// probe is a command whose JSON is compared with a release's. Its values must be equal too if it shows stored data.
type probe struct {
	command string
	stored  bool
}

// probes run in order, as the later ones change the home.
var probes = []probe{
	{"custody list", true}, {"custody list --agent gaia", true}, {"custody search tea", true}, {"custody verify", false}, {"custody backups", true},
	{"schedule list", true}, {"schedule show tea", true}, {"schedule history", true}, {"openai key list", true}, {"openai status", false},
	{"config get max_agents", true}, {"config show", false}, {"hub list --installed", true}, {"shim status", true}, {"service status", false},
	{"models list", true}, {"models alias", true}, {"models show tiny-b", true},
	{"status", false}, {"agents", false}, {"lemonade status", false}, {"ps", false}, {"runs", false},
	{"doctor", false}, {"version", false}, {"events", false}, {"dashboard", false}, {"init --check", false}, {"agents check assistant", false},
	{"schedule run tea", false}, {"schedule add --name new --cron @daily --prompt hi", false},
	{"custody forget tea --yes", false}, {"custody restore --yes", false},
}

// lostServer is an external server that a recorded home once used. Nothing calls it.
const lostServer = "http://lemonade.invalid/api/v1"

// shownBy has, for the files that no probe reads, a command and what it must then print.
var shownBy = map[string]struct{ command, want string }{
	"gaiad-models.json":          {"openai default", "served by tiny-b"},
	"gaiad-external-server.json": {"doctor", lostServer},
	"resume.json":                {"events", "agent.started"},
}

// changing are the fields of stored data whose values depend on when and where they are read.
var changing = []string{"next_runs", "next_run", "loaded", "size_bytes", "generated_at", "hub_url", "warning"}

// openHome unpacks a release's home, starts the daemon in it, and returns the base names of its files.
func openHome(s *harness.Scratch, release string) (names []string) {
	archive, err := zip.OpenReader(filepath.Join(release, "home.zip"))
	testkit.Check(s.T, err)
	defer archive.Close()
	for _, file := range archive.File {
		content, err := fs.ReadFile(archive, file.Name)
		testkit.Check(s.T, err)
		if !bytes.Contains(content, []byte{0}) {
			content = bytes.ReplaceAll(content, []byte(scratchMark), []byte(s.Dir))
		}
		path := testkit.WriteFile(s.T, filepath.Join(s.Paths.User, file.Name), string(content))
		testkit.Check(s.T, os.Chmod(path, file.Mode()))
		names = append(names, filepath.Base(path))
	}
	s.Install(s.Program, filepath.Join(s.Dir, "bin", "gaiad"))
	s.Install(harness.Standin(s.T, "agent"), filepath.Join(s.Dir, "bin", "agent"))
	s.InstallLemonade(harness.PinnedLemonade)
	s.Start()
	s.AwaitLog("loaded tiny-a: it is kept")
	return names
}

// readings runs the probes, and returns a line for each field.
func readings(s *harness.Scratch) (lines []string) {
	for _, p := range probes {
		got := s.Run(append(strings.Fields(p.command), "--json")...)
		var value any // the point is to read it without our types
		if err := json.NewDecoder(strings.NewReader(got.Stdout)).Decode(&value); err != nil {
			s.T.Errorf("gaiad %s: %v\n%s", p.command, err, got.Stderr)
		}
		lines = append(lines, flatten(p.command+": ", value, p.stored)...)
	}
	for i, line := range lines {
		lines[i] = strings.ReplaceAll(line, s.Dir, scratchMark)
	}
	return lines
}

func flatten(path string, value any, withValues bool) (lines []string) {
	switch value := value.(type) {
	case map[string]any:
		for name, field := range value {
			lines = append(lines, flatten(path+"."+name, field, withValues && !slices.Contains(changing, name))...)
		}
	case []any:
		for _, item := range value {
			lines = append(lines, flatten(path+"[]", item, withValues)...)
		}
	default:
		if withValues {
			return []string{fmt.Sprintf("%s = %#v", path, value)}
		}
	}
	return append(lines, strings.TrimSpace(path))
}

func TestReleasedHomeOpensWhole(t *testing.T) {
	t.Parallel()
	harness.OnlyOn(t, "the homes were recorded there", "linux")
	for _, release := range releases(t) {
		t.Run(filepath.Base(release), func(t *testing.T) {
			t.Parallel()
			s := harness.NewServiceScratch(t)
			for _, name := range openHome(s, release) {
				if shown, listed := shownBy[name]; listed {
					testkit.Eventually(t, shown.command+" shows "+shown.want, func() bool {
						return strings.Contains(s.Run(strings.Fields(shown.command)...).Stdout, shown.want)
					})
				}
			}
			testkit.Contains(t, s.Must("ask", "--agent", "own", "hello"), "you said: hello")
			key := strings.TrimSpace(testkit.ReadFile(t, filepath.Join(s.Paths.User, "key.txt")))
			s.Must("openai", "enable")
			harness.OpenAIApp{S: s, URL: strings.TrimSuffix(s.OpenAIStatus().BaseURL, "/v1"), Key: key}.Get("/v1/models").Want(200)
			exported := s.Must("custody", "export")
			for row := range strings.Lines(testkit.ReadFile(t, filepath.Join(release, "custody.jsonl"))) {
				testkit.Contains(t, exported, row)
			}

			now := readings(s)
			for line := range strings.Lines(testkit.ReadFile(t, filepath.Join(release, "json.txt"))) {
				if !slices.Contains(now, strings.TrimSuffix(line, "\n")) {
					t.Errorf("the release showed %s", line)
				}
			}
			if strings.Contains(s.Log(), "damaged") {
				t.Errorf("something was taken for damaged:\n%s", s.Log())
			}
		})
	}
}
