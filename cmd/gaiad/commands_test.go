package main

import (
	"bytes"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"gaiad/cmd/gaiad/internal/reference"
	"gaiad/internal/testkit"
)

// inEmptyHome runs a command line in this process. Commands that start a daemon are tested in integration.
func inEmptyHome(t *testing.T) func(line string) (stdout, stderr string, code int) {
	dir := t.TempDir()
	for _, name := range []string{"HOME", "USERPROFILE", "GAIA_HOME"} {
		t.Setenv(name, dir)
	}
	for _, name := range []string{"GAIA_DAEMON_HOME", "GAIA_CONFIG_DIR", "GAIA_CONFIG_FILE", "LEMONADE_BASE_URL"} {
		t.Setenv(name, "")
	}
	return func(line string) (string, string, int) {
		var stdout, stderr bytes.Buffer
		code := newApp(strings.NewReader(""), &stdout, &stderr).run(t.Context(), strings.Fields(line))
		return stdout.String(), stderr.String(), code
	}
}

func TestCommands(t *testing.T) {
	run := inEmptyHome(t)
	for _, c := range []struct {
		line           string
		code           int
		stdout, stderr string // a part of each; "" requires it to be empty
	}{
		{"gaiad config set max_agents 3", 0, "max_agents = 3", ""},
		{"gaiad config get max_agents", 0, "3\n", ""},
		{"gaiad config unset default_model", 0, "default_model is unset", ""},
		{"gaiad config set max_agents 0", exitFailure, "", "from 1 to 256"},
		{"gaiad status", exitOther, "not running", ""},
		{"gaiad daemon status", 0, "not running", ""},
		{"gaiad runs", exitFailure, "", "start it with `gaiad start`"},
		{"gaiad stop", 0, "gaiad is not running", ""},
		{"gaiad uninstall --dry-run", 0, "Nothing to remove", ""},
		{"gaiad ask", exitUsage, "", "there is no question"},
		{"gaiad restart --timeout -1s", exitUsage, "", "Run `gaiad restart --help`"},
		{"gaiad pull tiny --all", exitUsage, "", "use `gaiad models pull MODEL`"},
		{"gaiad run tiny", exitUsage, "", "use `gaiad chat -m MODEL`"},
		{"gaiad models key set sk-secret", exitUsage, "", "the provider must be amd or fireworks\n"},
		{"gaiad nonsense", exitUsage, "", "unknown command"},
		{"gaia chat", exitUsage, "", "needs GAIA's Python package"},
	} {
		t.Run(c.line, func(t *testing.T) {
			stdout, stderr, code := run(c.line)
			testkit.Equal(t, "exit code", code, c.code)
			testkit.Contains(t, stdout, c.stdout)
			testkit.Contains(t, stderr, c.stderr)
			testkit.Equal(t, "stdout is empty", stdout == "", c.stdout == "")
			testkit.Equal(t, "stderr is empty", stderr == "", c.stderr == "")
		})
	}
}

func TestCommandsWithoutAHome(t *testing.T) {
	run := inEmptyHome(t)
	for _, name := range []string{"HOME", "USERPROFILE", "GAIA_HOME"} {
		t.Setenv(name, "")
	}
	_, _, code := run("gaiad version")
	testkit.Equal(t, "version's exit code", code, 0)
	_, stderr, code := run("gaiad config show")
	testkit.Equal(t, "config's exit code", code, exitFailure)
	testkit.Contains(t, stderr, "cannot find your home folder")
}

func TestEveryCommandHasHelp(t *testing.T) {
	var visit func(cmd *cobra.Command)
	visit = func(cmd *cobra.Command) {
		testkit.Equal(t, cmd.CommandPath()+" has a summary", cmd.Short != "", true)
		for _, child := range cmd.Commands() {
			visit(child)
		}
	}
	visit(newApp(nil, nil, nil).newRoot())
}

func TestMeterPrintsEachTenthOnceForPrograms(t *testing.T) {
	var stderr bytes.Buffer
	m := newApp(nil, nil, &stderr).newMeter()
	for _, done := range []int64{0, 50, 512, 513, 1024} {
		m.Bar(done, 1024)
	}
	testkit.Equal(t, "the lines", stderr.String(), "  [                              ] 0%  0 B of 1.0 KiB\n"+
		"  [###############               ] 50%  512 B of 1.0 KiB\n  [##############################] 100%  1.0 KiB of 1.0 KiB\n")
}

func TestTheCommandReferenceIsCurrent(t *testing.T) {
	if testkit.ReadFile(t, "../../docs/commands.md") != reference.Markdown(newApp(nil, nil, nil).newRoot()) {
		t.Error("docs/commands.md is stale; run `make docs`")
	}
}

func TestEveryCommandInTheManualExists(t *testing.T) {
	pages, err := filepath.Glob("../../docs/*.md")
	testkit.Check(t, err)
	pages = slices.DeleteFunc(pages, func(page string) bool { return filepath.Base(page) == "commands.md" })
	commandLine, flagName := regexp.MustCompile("(?m)(?:^|`|\\$ |\\| )gaiad ([a-z][^`#\n|]*)"), regexp.MustCompile(` --([a-z][a-z0-9-]*)`)
	for _, page := range append(pages, "../../README.md") {
		for _, example := range regexp.MustCompile("(?s)```sh\n.*?```|`gaiad [^`]*`").FindAllString(testkit.ReadFile(t, page), -1) {
			for _, line := range commandLine.FindAllStringSubmatch(example, -1) {
				ours, _, _ := strings.Cut(line[1], " -- ")
				if strings.HasPrefix(ours, "keeper") { // main starts it before any command is parsed
					continue
				}
				cmd, rest, err := newApp(nil, nil, nil).newRoot().Find(strings.Fields(ours))
				if err != nil || (cmd.HasSubCommands() && len(rest) > 0 && !strings.HasPrefix(rest[0], "-")) {
					t.Errorf("%s: there is no command %q", page, ours)
					continue
				}
				for _, flag := range flagName.FindAllStringSubmatch(" "+ours, -1) {
					if cmd.Flag(flag[1]) == nil {
						t.Errorf("%s: %s has no --%s", page, cmd.CommandPath(), flag[1])
					}
				}
			}
		}
	}
}
