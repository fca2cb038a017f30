//go:build real

package real

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gaiad/integration/gguf"
	"gaiad/integration/internal/harness"
	"gaiad/internal/testkit"
)

// ollamaCommand runs the real command against an address, or with none against its usual one.
func ollamaCommand(s *harness.Scratch, address string, args ...string) string {
	s.T.Helper()
	cmd := s.CommandOf(harness.NeedTool(s.T, "ollama", "install it, for instance from conda-forge"), args...)
	cmd.Env = append(cmd.Env, "OLLAMA_HOST="+address)
	got := s.Begin(cmd).Wait()
	if got.Code != 0 {
		s.T.Fatalf("ollama %s: exit %d\n%s%s", args, got.Code, got.Stdout, got.Stderr)
	}
	s.T.Logf("ollama %s:\n%s", args[0], got.Stdout)
	return got.Stdout
}

const pythonClient = `import ollama, sys
client = ollama.Client(sys.argv[1])
print(client.list().models[0].model, client.chat(sys.argv[2], [{"role": "user", "content": "Hello"}]).message.content, client.ps())`

func TestOllamasClientsNeedOnlyAnAddress(t *testing.T) {
	isolated(t, func(s *harness.Scratch) {
		t, said := s.T, strings.Join(scriptedAnswer, "")
		tapModel(s, gguf.Model{Reply: scriptedAnswer})
		s.Must("models", "set", scriptedModel, "--ctx-size", "8192")
		app := s.NewOpenAIApp("editor")
		s.Must("openai", "enable", "--ollama")
		for _, address := range []string{"http://localhost:11434", app.URL + "/" + app.Key} {
			testkit.Contains(t, ollamaCommand(s, address, "list"), "scripted:latest", " KB", "second")
			testkit.Contains(t, ollamaCommand(s, address, "show", scriptedModel), "llama ", "parameters", "8192", "completion")
			testkit.Contains(t, ollamaCommand(s, address, "run", scriptedModel, "Hello"), said)
			testkit.Contains(t, ollamaCommand(s, address, "ps"), "scripted:latest", "8192", " MB", "minutes from now")
			ollamaCommand(s, address, "stop", scriptedModel)
			testkit.Equal(t, "the loaded models", len(s.Lemond().Loaded()), 0)

			for _, client := range [][]string{{pythonProgram("python"), "-c", pythonClient}, {"node", filepath.Join(cache, "ollama-js", "client.mjs")}} {
				got := s.Begin(s.CommandOf(client[0], append(client[1:], address, scriptedModel)...)).Wait()
				testkit.Contains(t, got.Stdout+got.Stderr, "scripted:latest", said)
			}
		}
		ollamaCommand(s, "", "pull", scriptedModel)
		if os.Getenv("GAIAD_TEST_LEMOND") == "" { // the real one would need Hugging Face
			ollamaCommand(s, "", "pull", "hf.co/owner/repo:Q4_K_M")
			testkit.Contains(t, ollamaCommand(s, "", "list"), "hf.co/owner/repo:Q4_K_M")
		}
	})
}
