//go:build real

package real

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gaiad/integration/gguf"
	"gaiad/integration/internal/harness"
	"gaiad/internal/loopback"
	"gaiad/internal/testkit"
)

// contentOf lists all that is below a folder, with its time, its mode and its digest.
func contentOf(t testing.TB, folder string) string {
	var list strings.Builder
	testkit.Check(t, filepath.Walk(folder, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			content, _ := os.ReadFile(path) // a folder has none
			fmt.Fprintf(&list, "%s %v %v %x\n", path, info.ModTime(), info.Mode(), sha256.Sum256(content))
		}
		return err
	}))
	return list.String()
}

func TestOllamasStoreIsLinkedAnswersAndIsUnchanged(t *testing.T) {
	isolated(t, func(s *harness.Scratch) {
		ollama := harness.NeedTool(t, "ollama", "install it, for instance from conda-forge")
		server := s.Begin(s.CommandOf(ollama, "serve"))
		testkit.Eventually(t, "Ollama serves", func() bool {
			return loopback.Expect200(t.Context(), time.Second, http.MethodGet, loopback.URL(11434)+"/api/version", "") == nil
		})
		for name, kind := range map[string]string{"me/smollm2:135m": "chat", "minilm": "embedder"} {
			recipe := testkit.WriteFile(t, filepath.Join(s.Dir, "Modelfile"), "FROM "+filepath.Join(cache, kind, "model.gguf"))
			testkit.Equal(t, "the exit code of ollama create", s.Begin(s.CommandOf(ollama, "create", name, "-f", recipe)).Wait().Code, 0)
		}
		s.Kill(server.Process.PID)
		store := filepath.Join(s.Paths.User, ".ollama", "models")
		before := contentOf(t, store)

		s.InstallLemonadeWithLlamaServer()
		linked := s.Must("models", "link", "--yes")
		shown := s.Must("models", "show", "me/smollm2:135m")
		t.Log(linked, shown)
		testkit.Contains(t, strings.Join(strings.Fields(shown), " "), "llama", "134.5M", "F16", "context: 8192 tokens trained context: 8192")
		testkit.Contains(t, s.Must("ask", "-m", "me/smollm2:135m", question), answer)
		testkit.Contains(t, s.Must("ps"), "8192")
		app := s.EnableOpenAI()
		request := harness.NewRequest(t, "POST", app.URL+"/v1/embeddings", app.Key, `{"model":"minilm:latest","input":"A puppy"}`)
		harness.Send(t, request).Want(200, `"embedding":[`)
		s.Must("models", "rm", "me/smollm2:135m")
		s.Must("models", "rm", "minilm")
		testkit.Equal(t, "the list", s.Run("models", "list").Stdout, "")
		testkit.Equal(t, "Ollama's store", contentOf(t, store), before)
	})
}

func TestModelsFolderWithLlamaServer(t *testing.T) {
	isolated(t, func(s *harness.Scratch) {
		s.InstallLemonadeWithLlamaServer()
		file, store := filepath.Join(s.Dir, "file.gguf"), filepath.Join(s.Paths.User, ".cache", "huggingface", "hub")
		if os.Getenv("GAIAD_TEST_LEMOND") == "" {
			store = filepath.Join(s.Paths.Lemonade, "cache", "models")
		}
		testkit.Check(t, gguf.Model{Reply: []string{"a"}}.Write(file))
		s.MovesOnlyNewModels(file, store)
	})
}
