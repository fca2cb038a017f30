package models

import (
	"bufio"
	"strings"
	"testing"

	"gaiad/integration/gguf"
	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

func TestOpenAIOfficialClientAgainstARealLlamaServer(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	s := harness.NewScratch(t)
	s.Setenv("LEMONADE_BASE_URL=" + runLlamaServer(s, writeModel(s, "tiny", gguf.Model{Reply: realReply}), "--alias", "tiny"))
	app, text := s.EnableOpenAI(), strings.Join(realReply, "")
	app.WantSDK("tiny of 1", "models", "tiny")
	app.WantSDK("stop: "+text, "plain", "tiny")
	app.WantSDK("stop: "+text, "stream", "tiny")
	app.WantSDK(text, "complete", "tiny")
	app.WantSDK(text, "respond", "tiny")
	app.WantSDK("refused: 400 invalid_request_error context_length_exceeded", "stream", "tiny", strings.Repeat("long ", 2000))
	harness.OpenAIApp{S: s, URL: app.URL, Key: "wrong"}.WantSDK("refused: 401 invalid_request_error invalid_api_key", "plain", "tiny")
}

func TestOpenAIOfficialClientThroughLemonadeAndRealModels(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	s := harness.NewScratch(t)
	model := func(id, label string, weights gguf.Model) script.Model {
		return script.Model{ID: id, Labels: []string{label}, Downloaded: true, File: writeModel(s, id, weights)}
	}
	s.InstallLemonade(harness.PinnedLemonade).Set(script.Behaviour{LlamaServer: llamaServer(t), Models: []script.Model{
		model("caller", "chat", gguf.ToolCaller("get_weather", `{"city": "Paris"}`)),
		model("embedder", "embeddings", gguf.Model{Reply: realReply, Embeddings: true}),
	}})
	app := s.EnableOpenAI()
	app.WantSDK(`tool_calls: get_weather{"city": "Paris"}`, "tool", "caller")
	app.WantSDK(`tool_calls: get_weather{"city": "Paris"}`, "tool-stream", "caller")
	app.WantSDK("2 vectors of 32", "embed", "embedder")
	app.WantSDK("refused: 404 invalid_request_error model_not_found", "stream", "nope")
}

func TestOpenAIOfficialClientReadsPastKeepalives(t *testing.T) {
	testkit.Slow(t)
	s, server, app := harness.OpenAIHome(t)
	server.Hold(script.Load)
	official := app.BeginSDK("stream", "tiny-a")
	s.AwaitSlotQueue("app", 0)
	first, err := bufio.NewReader(harness.Open(t, app.ChatRequest("tiny-a", true)).Body).ReadString('\n')
	testkit.Check(t, err)
	testkit.Equal(t, "what a later caller hears first", first, ": keepalive\n")
	server.LetGo()
	testkit.Equal(t, "the answer", official.Wait(), harness.Result{Stdout: "stop: Hello from model A."})
}
