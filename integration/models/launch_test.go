//go:build unix

package models

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"gaiad/integration/gguf"
	"gaiad/integration/internal/harness"
	"gaiad/internal/safefile"
	"gaiad/internal/testkit"
)

// installApp puts a shell script on the PATH in an app's place.
func installApp(s *harness.Scratch, name, script string) {
	path := testkit.WriteFile(s.T, filepath.Join(s.Dir, "apps", name), "#!/bin/sh\n"+script)
	testkit.Check(s.T, os.Chmod(path, 0o700))
	s.Setenv("PATH=" + filepath.Dir(path) + ":/usr/bin:/bin")
}

func launchedKey(s *harness.Scratch) string {
	return strings.TrimSpace(s.Must("launch", "-m", "tiny-a", "--", "printenv", "OPENAI_API_KEY"))
}

func TestALaunchReusesItsKeyUntilThatIsRevoked(t *testing.T) {
	s, _, app := harness.OpenAIHome(t)
	byHand := s.NewOpenAIApp("launch")
	app.Key = launchedKey(s)
	s.Must("restart")
	testkit.Equal(t, "the key after a restart", launchedKey(s), app.Key)
	app.Chat().Want(200)
	byHand.Chat().Want(200)

	file := s.Paths.InHost("gaiad-app-keys.json")
	private, err := safefile.IsPrivate(file)
	testkit.Equal(t, "the keys are private", private && err == nil, true)
	s.Must("openai", "key", "revoke", "launch-2")
	testkit.Equal(t, "a revoked key is given again", launchedKey(s) == app.Key, false)
	app.Chat().Want(401)

	testkit.WriteFile(t, file, `{"format": 1, "keys": [{"app": "launch", "key": "`+byHand.Key+`"}]}`)
	testkit.Equal(t, "the key of format 1", launchedKey(s), byHand.Key)
	testkit.WriteFile(t, file, "{")
	app.Key = launchedKey(s)
	app.Chat().Want(200)

	installApp(s, "cn", "")
	s.Must("launch", "continue", "-m", "tiny-a")
	s.Must("uninstall", "--purge", "--yes")
	left, _ := filepath.Glob(s.Paths.InHost("gaiad-app*"))
	testkit.Equal(t, "files after a purge", len(left), 0)
}

func TestALaunchGivesTheContextAndTheAliasButShowsNoKey(t *testing.T) {
	s, _, _ := harness.OpenAIHome(t)
	s.Must("models", "alias", "quick", "tiny-a")
	s.Must("models", "set", "tiny-a", "--ctx-size", "4000")
	for app, program := range map[string]string{"claude": "claude", "codex": "codex", "continue": "cn", "aider": "aider"} {
		installApp(s, program, `echo "$@"; cat "`+s.Paths.InHost("gaiad-apps")+`"/`+app+`-* 2>/dev/null; exit 0`)
		got := s.Run("launch", app, "-m", "quick", "--", "--last", "-m")
		testkit.Contains(t, got.Stdout, "quick", " --last -m\n", map[bool]string{true: "3500", false: "4000"}[app == "aider"])
		testkit.Contains(t, got.Stderr, "has a context of 4000 tokens")
		arguments, files, _ := strings.Cut(got.Stdout, " --last -m\n")
		testkit.Equal(t, app+" has a key in an argument", strings.Contains(arguments, "sk-gaiad-"), false)
		testkit.Equal(t, app+" has a key in a file", strings.Contains(files, "sk-gaiad-"), app == "claude") // to outrank the user's own
	}
}

func TestALaunchGivesTheContextThatAModelIsThenLoadedWith(t *testing.T) {
	s, _ := importedHome(t, gguf.Model{Reply: []string{"one"}})
	installApp(s, "claude", `printenv CLAUDE_CODE_MAX_CONTEXT_TOKENS || echo none`)
	told := s.Must("launch", "claude", "-m", "tiny")
	s.Must("models", "load", "tiny")
	testkit.Equal(t, "the context", told, s.Must("launch", "claude", "-m", "tiny"))
	testkit.Equal(t, "it is unknown", told == "none\n", false)
}

func TestALaunchHoldsTheModelAndPassesOnSignalsAndTheExitCode(t *testing.T) {
	s, _, _ := harness.OpenAIHome(t)
	shell := func(script string) []string { return []string{"launch", "-m", "tiny-a", "--", "sh", "-c", script} }
	running := s.Begin(s.Command(shell(`trap 'exit 7' TERM; echo ready; while :; do sleep 0.05; done`)...))
	running.AwaitOutput("ready", 1)
	s.AwaitLog("loaded tiny-a")
	testkit.Contains(t, s.Must("ps"), "gaiad launch sh")
	testkit.Check(t, syscall.Kill(running.Process.PID, syscall.SIGTERM))
	testkit.Equal(t, "the code after SIGTERM", running.Wait().Code, 7)
	s.AwaitLog("no longer holds Lemonade")

	testkit.Equal(t, "a pipe", s.RunWithInput("in", shell("cat; exit 2")...), harness.Result{Stdout: "in", Code: 2})
	testkit.Equal(t, "the code of a killed app", s.Run(shell("kill -9 $$")...).Code, 137)

	terminal := s.OpenTerminal(shell(`trap 'n=$((n+1)); echo caught' INT; test -t 0 && echo ready; until read line; do :; done; exit $n`)...)
	terminal.Until("ready")
	terminal.Type("\x03").Until("caught")
	testkit.Equal(t, "signals for one Ctrl+C", terminal.Type("\n").ExitCode(), 1)
}

func TestALaunchSaysWhatIsMissing(t *testing.T) {
	s, _, _ := harness.OpenAIHome(t)
	installApp(s, "codex", "echo started")
	s.Fails(1, []string{"launch", "opencode"}, "npm install -g opencode-ai")
	s.Fails(1, []string{"launch", "--", "no-such-program"}, "cannot run no-such-program")
	s.Fails(1, []string{"launch", "codex", "-m", "nope"}, "nope")
	s.Fails(2, []string{"launch"}, "claude, codex")
	s.Fails(2, []string{"launch", "emacs"}, "claude, codex")
	s.Fails(2, []string{"launch", "zed"}, "gaiad openai setup zed")
	s.Fails(2, []string{"launch", "codex", "tiny-a"}, "-m")
	s.Fails(2, []string{"launch", "codex", "--yolo"}, "after --")
	testkit.Equal(t, "a failure made a key", strings.Contains(s.Must("openai", "key", "list"), "codex"), false)
}

func TestALaunchTakesAnAddedServersModelAndTheLeastContextOfAnAlias(t *testing.T) {
	s, _, _, lab := withCluster(t)
	s.Must("models", "set", "tiny-a", "--ctx-size", "4000")
	s.Must("models", "alias", "best", "lab/big", "tiny-a")
	installApp(s, "codex", `echo "$@"`)
	testkit.Contains(t, s.Must("launch", "codex", "-m", "lab/big"), "lab/big", "131072")
	testkit.Contains(t, s.Must("launch", "codex", "-m", "best"), "best", "4000")
	lab.Stop()
	s.Must("restart")
	testkit.Contains(t, s.Must("launch", "codex", "-m", "best"), "best", "4000")
}
