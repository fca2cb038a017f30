package models

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"gaiad/integration/gguf"
	"gaiad/integration/internal/harness"
	"gaiad/internal/loopback"
	"gaiad/internal/testkit"
)

// worksWith sets a home up with an address as a person would give it, and asks in both ways.
func worksWith(s *harness.Scratch, address, answer string) {
	s.T.Helper()
	s.Must("init", "--minimal", "--yes", "--lemonade-url", address)
	testkit.Equal(s.T, "ask's answer", s.Must("ask", "Say hello"), answer+"\n")
	s.Must("schedule", "add", "--name", "tea", "--cron", "0 0 1 1 *", "--prompt", "Say hello")
	testkit.Equal(s.T, "a schedule's answer", s.Must("schedule", "run", "tea"), answer+"\n")
}

func TestARealLlamaServerGivenHostAndPort(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	address := runLlamaServer(s, writeModel(s, "tiny", gguf.Model{Reply: realReply}))
	worksWith(s, strings.TrimSuffix(strings.TrimPrefix(address, "http://"), "/v1"), strings.Join(realReply, ""))
}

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
		recipe := testkit.WriteFile(t, filepath.Join(s.Dir, "Modelfile"), "FROM "+writeModel(s, name, model))
		testkit.Equal(t, "the exit code of ollama create", begin("create", name, "-f", recipe).Wait().Code, 0)
	}
	create("tiny", gguf.Model{Reply: realReply})
	create("newest", gguf.Model{Embeddings: true})
	defer func() { begin("stop", "tiny").Wait() }()

	worksWith(s, loopback.URL(port), strings.Join(realReply, ""))
	s.Must("models", "default", "tiny")
	testkit.Contains(t, s.Must("ask", "--json", "-m", "tiny", "Say hello"), strings.Join(realReply, ""), `"prompt_tokens"`)
	s.Fails(1, []string{"ask", "-m", "nope", "q"}, "not found")
}

// lenientServer answers unknown routes as LM Studio does, and lists a model that cannot chat first.
func lenientServer(w http.ResponseWriter, r *http.Request) {
	var request struct{ Model string }
	_ = json.NewDecoder(r.Body).Decode(&request)
	switch {
	case r.URL.Path == "/v1/models":
		fmt.Fprint(w, `{"data":[{"id":"whisper-1"},{"id":"vectors"},{"id":"talker"}]}`)
	case r.URL.Path != "/v1/chat/completions":
		fmt.Fprint(w, `{"error":"Unexpected endpoint or method."}`)
	case request.Model != "talker":
		http.Error(w, `{"error":"not a chat model"}`, http.StatusBadRequest)
	default:
		fmt.Fprint(w, `data: {"choices":[{"delta":{"content":"Hi"},"finish_reason":"stop"}]}`+"\n\n")
	}
}

func TestAServerIsRecognizedByWhatItServes(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(lenientServer))
	defer server.Close()
	for _, path := range []string{"", "/v1/chat/completions"} {
		t.Run("given with the path "+path, func(t *testing.T) { worksWith(harness.NewScratch(t), server.URL+path, "Hi") })
	}
}
