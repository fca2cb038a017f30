package models

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/loopback"
	"gaiad/internal/proc"
	"gaiad/internal/testkit"
)

func TestOllamasPortIsOpenedRefusedAndClosed(t *testing.T) {
	s, lemond, _ := harness.OpenAIHome(t)
	taken, err := loopback.Listen(0)
	testkit.Check(t, err)
	s.Must("config", "set", "ollama_port", strconv.Itoa(loopback.Port(taken)))
	s.Fails(1, []string{"openai", "enable", "--ollama"}, "another program has port", "quit Ollama")
	s.Must("openai", "status")
	testkit.Check(t, taken.Close())

	keyless := harness.OpenAIApp{S: s, URL: loopback.URL(loopback.Port(taken))}
	testkit.Contains(t, s.Must("openai", "enable", "--ollama"), keyless.URL)
	s.Must("restart")
	keyless.Get("/").Want(200, "Ollama is running")
	keyless.Post("/api/pull", `{"model":"llama3.2"}`).Want(404, "gaiad models search")
	keyless.Post("/api/pull", `{"name":"hf.co/owner/repo:Q4_K_M"}`).Want(200, `"completed"`, `"status":"success"`)
	keyless.Post("/api/show", `{"model":"hf.co/owner/repo:Q4_K_M"}`).Want(200)
	fromPage := keyless.ChatRequest("tiny-a", false)
	fromPage.Header.Set("Origin", "https://example.com")
	harness.Send(t, fromPage).Want(403)

	lemond.Hold(script.Answer)
	answer, _ := keyless.BeginChat("tiny-a")
	self, err := proc.Process{PID: os.Getpid()}.Name()
	testkit.Check(t, err)
	s.AwaitSlotQueue(self, 0)
	testkit.Contains(t, s.Must("ps"), self)
	s.Must("openai", "enable", "--ollama=false")
	testkit.Equal(t, "the status at the closed port", keyless.Attempt(harness.NewRequest(t, "GET", keyless.URL, "", "")).Status, 0)
	lemond.LetGo()
	(<-answer).Want(200, "Hello")
}

func TestAKeyMayBeginThePath(t *testing.T) {
	s, _, app := harness.OpenAIHome(t)
	byAddress := harness.OpenAIApp{S: s, URL: app.URL + "/" + app.Key}
	byAddress.Get("").Want(200, "Ollama is running")
	byAddress.Get("/api/tags").Want(200, "tiny-a")
	byAddress.Chat().Want(200, "Hello")
	byAddress.Post("/api/pull", `{"model":"Qwen3-0.6B-GGUF"}`).Want(404)
	wrong := harness.OpenAIApp{S: s, URL: byAddress.URL + "x"}
	said := byAddress.Get("/nothing").Want(404).Body + wrong.Get("/api/tags").Want(401).Body + s.Log()
	testkit.Equal(t, "the key is repeated", strings.Contains(said, app.Key), false)
}
