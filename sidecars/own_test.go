package sidecars

import (
	"path/filepath"
	"strings"
	"testing"

	"gaiad/internal/home"
	"gaiad/internal/testkit"
)

// firstFormat is a file as the first release wrote it. Every later one must read it.
const firstFormat = `# An agent of your own. A change applies at its next start.
format = 1
command = ['PROGRAM', 'shout.py']
dir = 'FOLDER'
service = 'shouter'
autostart = true
health_timeout = 90

[env]
B = 'Zoë'
A = 'one'
`

func TestOwnFilesAreReadAsEditorsSaveThem(t *testing.T) {
	paths := home.Paths{Host: t.TempDir()}
	program := filepath.Join(paths.Host, "python")
	text := strings.NewReplacer("PROGRAM", program, "FOLDER", paths.Host).Replace(firstFormat)
	for _, saved := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")} {
		testkit.WriteFile(t, ownPath(paths, "shout"), saved)
		got, err := readOwn(paths, "shout")
		testkit.Check(t, err)
		testkit.Equal(t, "command", strings.Join(got.command, " "), program+" shout.py")
		testkit.Equal(t, "dir", got.dir, paths.Host)
		testkit.Equal(t, "service", got.ServiceID, "shouter")
		testkit.Equal(t, "autostart", got.autostart, true)
		testkit.Equal(t, "health timeout", got.HealthTimeout, 90)
		testkit.Equal(t, "env", strings.Join(got.env, " "), "A=one B=Zoë")
	}
}

func TestFaultyOwnFilesAreExplainedWithoutTheirValues(t *testing.T) {
	command := "command = ['" + t.TempDir() + "']\n"
	for text, says := range map[string]string{
		"":                                        `"command" is required`,
		"command = 'hunter2'":                     "a list of strings",
		"command = ['hunter2']":                   "absolute path",
		"format = 2\nnovelty = 1":                 "newer gaiad",
		command + "auto_start = true":             `unknown key "auto_start"`,
		command + "autostart = 'hunter2'":         "true or false",
		command + "dir = 'hunter2'":               "absolute path",
		command + "health_timeout = nan":          "above 0",
		command + "[env]\nA = hunter2":            "line 3",
		command + "[env]\nA = ['hunter2']":        "a table of strings",
		command + "[env]\n'A=hunter2' = ''":       "variable's name",
		command + `env = {A = "hunter2\u0000"}`:   "NUL",
		command + strings.Repeat("#", maxOwnFile): "64 KiB",
	} {
		_, err := parseOwn("x.toml", []byte(text))
		testkit.ErrorContains(t, err, "x.toml", says)
		testkit.Equal(t, err.Error()+" quotes a value", strings.Contains(err.Error(), "hunter2"), false)
	}
}

func FuzzParseOwn(f *testing.F) {
	f.Add(strings.NewReplacer("PROGRAM", f.TempDir(), "FOLDER", f.TempDir()).Replace(firstFormat))
	f.Add("env.a.b = 1\n[[command]]\nx = 1979-05-27")
	f.Fuzz(func(t *testing.T, text string) {
		if file, err := parseOwn("x.toml", []byte(text)); err == nil {
			testkit.Equal(t, "the program is absolute", filepath.IsAbs(file.Command[0]), true)
		}
	})
}
