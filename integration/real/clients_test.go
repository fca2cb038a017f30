//go:build real

package real

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gaiad/integration/gguf"
	"gaiad/integration/internal/harness"
	"gaiad/internal/testkit"
)

// The one command that a client may run, and what it prints.
const (
	command = "cat note.txt"
	note    = "The ferry leaves at nine."

	codexMayRead = `prefix_rule(pattern=["cat", "note.txt"], decision="allow")`
)

var scriptedAnswer = []string{"Scripted", " weights", " answer", "."}

// clientApp is a released program that uses gaiad's port.
type clientApp struct {
	name, tool, arguments string
	// setUp configures it as gaiad says to, with leave to run the command. It returns the command line, less the prompt.
	setUp func(s *harness.Scratch, port *tap) []string
}

var clientApps = []clientApp{
	{"claude-code", "Bash", `{"command": "` + command + `"}`, setUpClaudeCode},
	{"codex", "exec_command", `{"cmd": "` + command + `"}`, setUpCodex},
	{"opencode", "bash", `{"command": "` + command + `"}`, setUpOpencode},
	{"continue", "Bash", `{"command": "` + command + `"}`, setUpContinue},
	{"openai-sdk", "read", `{"file": "note.txt"}`, setUpSDK("openai")},
	{"anthropic-sdk", "read", `{"file": "note.txt"}`, setUpSDK("anthropic")},
	{"ollama-sdk", "read", `{"file": "note.txt"}`, setUpSDK("ollama")},
}

func TestClientsGetAnAnswerAndUseATool(t *testing.T) {
	t.Parallel()
	for _, app := range clientApps {
		t.Run(app.name, func(t *testing.T) {
			isolated(t, func(s *harness.Scratch) {
				port := tapModel(s, gguf.Agent(scriptedAnswer, app.tool, app.arguments).WithOneSystemMessage())
				commandLine := app.setUp(s, port)

				plain := converse(s, port, commandLine, "Say hello to the harbour.")
				testkit.Equal(t, "the note reached the model unasked", prompted(plain, note), false)

				withTool := converse(s, port, commandLine, gguf.UseTheTool)
				testkit.Equal(t, "the call and its result reached the model", prompted(withTool, `<tool_call>`, `note.txt`, note), true)

				wantNothingLost(t, slices.Concat(plain, withTool))
			})
		})
	}
}

// converse runs a client in a folder that holds the note. It wants the prompt to reach the model, and the answer to come back.
func converse(s *harness.Scratch, port *tap, commandLine []string, prompt string) []exchange {
	s.T.Helper()
	cmd := s.CommandOf(commandLine[0], slices.Concat(commandLine[1:], []string{prompt})...)
	cmd.Dir = filepath.Dir(testkit.WriteFile(s.T, filepath.Join(s.Dir, "project", "note.txt"), note+"\n"))
	got, exchanges := s.Begin(cmd).Wait(), port.exchanges()
	for _, e := range exchanges {
		s.T.Logf("%s %s: %d; %d bytes sent, %d in the prompt", e.Method, e.Target, e.Status, len(e.Body), len(e.Prompt))
	}
	if got.Code != 0 || !strings.Contains(got.Stdout, strings.Join(scriptedAnswer, "")) {
		s.T.Fatalf("the client gave no answer: exit %d\n%s%s", got.Code, got.Stdout, got.Stderr)
	}
	testkit.Equal(s.T, "the prompt reached the model", prompted(exchanges, prompt), true)
	return exchanges
}

func wantNothingLost(t *testing.T, exchanges []exchange) {
	t.Helper()
	for _, e := range exchanges {
		for _, text := range slices.Concat(e.lostTexts(), e.lostTools()) {
			t.Errorf("%s %s: %d bytes did not reach the model: %.200q", e.Method, e.Target, len(text), text)
		}
	}
}

// prompted reports whether one prompt had every part.
func prompted(exchanges []exchange, parts ...string) bool {
	return slices.ContainsFunc(exchanges, func(e exchange) bool {
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(e.Prompt, part) })
	})
}

// afterSettings is a command line that a shell runs once it has evaluated the settings.
func afterSettings(s *harness.Scratch, settings string, commandLine ...string) []string {
	file := testkit.WriteFile(s.T, filepath.Join(s.Dir, "settings.sh"), settings)
	return append([]string{"sh", "-c", `. "$0" && exec "$@"`, file}, commandLine...)
}

func setUpClaudeCode(s *harness.Scratch, port *tap) []string {
	return afterSettings(s, port.settings("claude-code"), nodeProgram("claude"),
		"--allowed-tools", "Bash("+command+")", "--permission-mode", "dontAsk", "--max-turns", "3", "--print")
}

func setUpCodex(s *harness.Scratch, port *tap) []string {
	folder := filepath.Join(s.Paths.User, ".codex")
	testkit.WriteFile(s.T, filepath.Join(folder, "config.toml"), port.settings("codex"))
	testkit.WriteFile(s.T, filepath.Join(folder, "rules", "default.rules"), codexMayRead)
	return []string{nodeProgram("codex"), "exec", "--skip-git-repo-check", "--sandbox", "read-only"}
}

func setUpOpencode(s *harness.Scratch, port *tap) []string {
	testkit.WriteFile(s.T, filepath.Join(s.Paths.User, ".config", "opencode", "opencode.json"), port.settings("opencode"))
	s.Setenv(`OPENCODE_CONFIG_CONTENT={"permission": {"edit": "ask", "webfetch": "ask", "bash": {"*": "ask", "` + command + `": "allow"}}}`)
	return []string{nodeProgram("opencode"), "run"}
}

func setUpContinue(s *harness.Scratch, port *tap) []string {
	folder := filepath.Join(s.Paths.User, ".continue")
	config := testkit.WriteFile(s.T, filepath.Join(folder, "config.yaml"), port.settings("continue"))
	// With --print it would allow every command. Bash(*) would hide the tool from the model.
	testkit.WriteFile(s.T, filepath.Join(folder, "permissions.yaml"), `ask: ["Bash(?*)"]`)
	return []string{nodeProgram("cn"), "--config", config, "--allow", "Bash(" + command + ")", "--print"}
}

func setUpSDK(name string) func(*harness.Scratch, *tap) []string {
	return func(s *harness.Scratch, port *tap) []string {
		settings := port.settings(name + "-sdk")
		commandLine := []string{pythonProgram("python"), harness.ProjectFile("integration", "real", "testdata", "sdk.py"), name, scriptedModel}
		if name == "ollama" {
			s.Setenv("CLIENT_ARGUMENTS=" + settings)
			return commandLine
		}
		return afterSettings(s, settings, commandLine...)
	}
}
