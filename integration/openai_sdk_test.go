package integration

import (
	"bufio"
	"strings"
	"testing"

	"gaiad/integration/gguf"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

// beginSDK runs OpenAI's official client as this app.
func (a openAIApp) beginSDK(args ...string) *running {
	cmd := a.s.commandOf(standin(a.s.t, "sdk"), args...)
	cmd.Env = append(cmd.Env, "OPENAI_BASE_URL="+a.url+"/v1", "OPENAI_API_KEY="+a.key)
	return a.s.begin(cmd)
}

func (a openAIApp) wantSDK(want string, args ...string) {
	a.s.t.Helper()
	testkit.Equal(a.s.t, args[0], a.beginSDK(args...).wait(), result{stdout: want})
}

func TestOpenAIOfficialClientAgainstARealLlamaServer(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.setenv("LEMONADE_BASE_URL=" + s.runLlamaServer(s.writeModel("tiny", gguf.Model{Reply: realReply}), "--alias", "tiny"))
	app, text := s.enableOpenAI(), strings.Join(realReply, "")
	app.wantSDK("tiny of 1", "models", "tiny")
	app.wantSDK("stop: "+text, "plain", "tiny")
	app.wantSDK("stop: "+text, "stream", "tiny")
	app.wantSDK(text, "complete", "tiny")
	app.wantSDK(text, "respond", "tiny")
	app.wantSDK("refused: 400 invalid_request_error context_length_exceeded", "stream", "tiny", strings.Repeat("long ", 2000))
	openAIApp{s, app.url, "wrong"}.wantSDK("refused: 401 invalid_request_error invalid_api_key", "plain", "tiny")
}

func TestOpenAIOfficialClientThroughLemonadeAndRealModels(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	model := func(id, label string, weights gguf.Model) script.Model {
		return script.Model{ID: id, Labels: []string{label}, Downloaded: true, File: s.writeModel(id, weights)}
	}
	s.installLemonade(pinnedLemonade).set(script.Behaviour{LlamaServer: llamaServer(t), Models: []script.Model{
		model("caller", "chat", gguf.ToolCaller("get_weather", `{"city": "Paris"}`)),
		model("embedder", "embeddings", gguf.Model{Reply: realReply, Embeddings: true}),
	}})
	app := s.enableOpenAI()
	app.wantSDK(`tool_calls: get_weather{"city": "Paris"}`, "tool", "caller")
	app.wantSDK(`tool_calls: get_weather{"city": "Paris"}`, "tool-stream", "caller")
	app.wantSDK("2 vectors of 32", "embed", "embedder")
	app.wantSDK("refused: 404 invalid_request_error model_not_found", "stream", "nope")
}

func TestOpenAIOfficialClientReadsPastKeepalives(t *testing.T) {
	s, server, app := openAIHome(t)
	server.hold(script.Load)
	official := app.beginSDK("stream", "tiny-a")
	s.awaitSlotQueue("app", 0)
	first, err := bufio.NewReader(open(t, app.chatRequest("tiny-a", true)).Body).ReadString('\n')
	testkit.Check(t, err)
	testkit.Equal(t, "what a later caller hears first", first, ": keepalive\n")
	server.letGo()
	testkit.Equal(t, "the answer", official.wait(), result{stdout: "stop: Hello from model A."})
}
