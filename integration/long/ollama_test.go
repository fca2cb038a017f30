//go:build long

package long

import (
	"context"
	"net/http"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"gaiad/integration/gguf"
	"gaiad/integration/internal/harness"
	"gaiad/internal/loopback"
	"gaiad/internal/testkit"
)

func TestARealOllamaGivenHostAndPort(t *testing.T) {
	t.Parallel()
	ollama := harness.NeedTool(t, "ollama", "install it, for instance from conda-forge, to test against a real Ollama")
	s := harness.NewScratch(t)
	port, err := loopback.FreePort()
	testkit.Check(t, err)
	begin := func(args ...string) *harness.Running {
		cmd := s.CommandOf(ollama, args...)
		cmd.Env = append(cmd.Env, "OLLAMA_HOST="+loopback.Host+":"+strconv.Itoa(port), "OLLAMA_NO_CLOUD=1", "HTTPS_PROXY=http://127.0.0.1:1")
		return s.Begin(cmd)
	}
	begin("serve")
	testkit.Eventually(t, "Ollama serves", func() bool {
		return loopback.Expect200(context.Background(), time.Second, http.MethodGet, loopback.URL(port)+"/api/version", "") == nil
	})
	create := func(name string, model gguf.Model) {
		file := filepath.Join(s.Dir, name+".gguf")
		testkit.Check(t, model.Write(file))
		recipe := testkit.WriteFile(t, filepath.Join(s.Dir, "Modelfile"), "FROM "+file)
		testkit.Equal(t, "the exit code of ollama create", begin("create", name, "-f", recipe).Wait().Code, 0)
	}
	create("tiny", gguf.Model{Reply: []string{"Hello", " there"}})
	create("newest", gguf.Model{Embeddings: true})
	defer func() { begin("stop", "tiny").Wait() }()

	s.WorksWith(loopback.URL(port), "Hello there")
	s.Must("models", "default", "tiny")
	testkit.Contains(t, s.Must("ask", "--json", "-m", "tiny", "Say hello"), "Hello there", `"prompt_tokens"`)
	s.Fails(1, []string{"ask", "-m", "nope", "q"}, "not found")
}
