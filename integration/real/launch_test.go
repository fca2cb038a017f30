//go:build real

package real

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gaiad/integration/gguf"
	"gaiad/integration/internal/harness"
	"gaiad/internal/testkit"
)

const greeting = "Say hello to the harbour."

// launchedApp has a conversation of one launch a turn. Its context is small, since reading one is what takes the time.
type launchedApp struct {
	name, program string
	context, turn int    // in tokens
	first, later  string // the arguments before the prompt
	readsTurns    bool   // from a file, with a tool; Codex keeps the last 20,000 tokens that the user typed through any compaction
}

func launchedApps() []launchedApp {
	const codexExec = "exec --skip-git-repo-check -c instructions=Help."
	return []launchedApp{
		{"claude", nodeProgram("claude"), 32768, 14200, "--tools=Read --print", "--tools=Read --continue --print", false},
		{"codex", nodeProgram("codex"), 16384, 2600, codexExec, codexExec + " resume --last", true},
		{"opencode", nodeProgram("opencode"), 24576, 5500, "run", "run --continue", false},
		{"continue", nodeProgram("cn"), 16384, 3600, "--print", "--resume --print", false},
		{"aider", filepath.Join(cache, "aider", "bin", "aider"), 8192, 3700, "--no-git -m", "--no-git --restore-chat-history -m", false},
	}
}

func TestALaunchedAppAnswersAndCompactsItsConversation(t *testing.T) {
	t.Parallel()
	for _, app := range launchedApps() {
		t.Run(app.name, func(t *testing.T) {
			isolated(t, func(s *harness.Scratch) {
				importScripted(s, gguf.Agent(scriptedAnswer, "exec_command", `{"cmd": "`+command+`"}`).WithOneSystemMessage())
				s.Must("models", "set", scriptedModel, "--ctx-size", strconv.Itoa(app.context))
				putOnPath(s, app.program)
				pointElsewhere(s)
				app.say(s, app.first, greeting)
				app.outgrowContext(s)
			})
		})
	}
}

// pointElsewhere leaves what a user of other servers has, and a launch must outrank.
func pointElsewhere(s *harness.Scratch) {
	const nowhere = "http://127.0.0.1:1"
	s.Setenv("CLAUDE_CODE_USE_BEDROCK=1", "OPENAI_BASE_URL="+nowhere, "HTTP_PROXY="+nowhere, "http_proxy="+nowhere, "NO_PROXY=", "no_proxy=")
	testkit.WriteFile(s.T, filepath.Join(s.Paths.User, ".claude", "settings.json"), `{"env": {"ANTHROPIC_BASE_URL": "`+nowhere+`"}}`)
	testkit.WriteFile(s.T, filepath.Join(s.Dir, "project", ".env"), "AIDER_MODEL=gpt-4o\nOPENAI_API_KEY=other\nOPENAI_BASE_URL="+nowhere)
}

func (app launchedApp) say(s *harness.Scratch, args, prompt string) {
	s.T.Helper()
	if app.readsTurns && args == app.later {
		testkit.WriteFile(s.T, filepath.Join(s.Dir, "project", "note.txt"), prompt)
		testkit.WriteFile(s.T, filepath.Join(s.Paths.User, ".codex", "rules", "default.rules"), codexMayRead)
		prompt = gguf.UseTheTool
	}
	cmd := s.Command(slices.Concat([]string{"launch", app.name, "-m", scriptedModel, "--"}, strings.Fields(args), []string{prompt})...)
	cmd.Dir = filepath.Join(s.Dir, "project")
	got := s.Begin(cmd).Wait()
	if got.Code != 0 || !strings.Contains(got.Stdout, strings.Join(scriptedAnswer, "")) {
		s.T.Fatalf("the app gave no answer: exit %d\n%.2000s\n%.2000s", got.Code, got.Stdout, got.Stderr)
	}
}

// outgrowContext goes on until the turns would not fit together. Each must reach the model, and no request may be refused.
func (app launchedApp) outgrowContext(s *harness.Scratch) {
	port := tapPort(s)
	port.intercept(app.program)
	opening := largestPrompt(s)
	for said := opening; said <= app.context; said += app.turn {
		prompt := chatter(said, app.turn)
		app.say(s, app.later, prompt)
		exchanges := port.exchanges()
		for _, e := range exchanges {
			s.T.Logf("after %d tokens, %s %s: %d; %d bytes sent", said, e.Method, e.Target, e.Status, len(e.Body))
			testkit.Equal(s.T, "refused", e.Method == "POST" && e.Status != 200, false)
		}
		testkit.Equal(s.T, "the turn reached the model", prompted(exchanges, prompt), true)
		if said == opening {
			testkit.Equal(s.T, "the app continues its conversation", prompted(exchanges, greeting, prompt), true)
		}
	}
}

// chatter is of words that are one token each to the scripted model, as they are to the apps that count for themselves.
func chatter(seed, tokens int) string {
	words := strings.Fields("to of in it is be as at so we he by or on do if me my up an go no us am")
	random, text := rand.New(rand.NewPCG(uint64(seed), 0)), []string{fmt.Sprint("Part ", seed)}
	for range tokens {
		text = append(text, words[random.IntN(len(words))])
	}
	return strings.Join(text, " ")
}

func largestPrompt(s *harness.Scratch) (tokens int) {
	for _, seat := range s.Cache().Models[0].Seats {
		tokens = max(tokens, seat.Tokens)
	}
	return tokens
}
