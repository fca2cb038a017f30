//go:build long

package models

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gaiad/integration/gguf"
	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

// officialClients are Anthropic's, OpenAI's and Ollama's packages for Node, at their pinned versions.
type officialClients struct{ node, script string }

func installClients(t *testing.T) officialClients {
	const howToGet = "install Node.js 20 or later, to test with the official clients"
	node, npm, dir := harness.NeedTool(t, "node", howToGet), harness.NeedTool(t, "npm", howToGet), t.TempDir()
	testkit.Check(t, os.CopyFS(dir, os.DirFS("../standin/clients")))
	install := exec.Command(npm, "ci", "--ignore-scripts", "--prefer-offline", "--no-audit", "--no-fund")
	install.Dir = dir
	if output, err := install.CombinedOutput(); err != nil {
		t.Fatalf("npm ci: %v\n%s", err, output)
	}
	return officialClients{node, filepath.Join(dir, "client.mjs")}
}

// begin takes the client's name, a model, a prompt and the kinds of request.
func (c officialClients) begin(app harness.OpenAIApp, args ...string) *harness.Running {
	cmd := app.S.CommandOf(c.node, append([]string{c.script}, args...)...)
	cmd.Env = append(cmd.Env, "GAIAD_URL="+app.URL, "GAIAD_KEY="+app.Key)
	return app.S.Begin(cmd)
}

// wantLines also wants a silent stderr, where Ollama's client complains of lines that it cannot read.
func wantLines(t *testing.T, client *harness.Running, lines ...string) {
	t.Helper()
	testkit.Equal(t, "the client's outcomes", client.Wait(), harness.Result{Stdout: strings.Join(lines, "\n") + "\n"})
}

// outwaitKeepalives keeps so many requests in the queue until every stream among them has had a keepalive.
func outwaitKeepalives(t *testing.T, app harness.OpenAIApp, model string, requests int, begin func()) {
	release := app.S.TakeSlot(`{"model":"` + model + `"}`)
	begin()
	testkit.Eventually(t, "they all wait", func() bool {
		queue, err := app.S.Client().Queue(t.Context())
		return err == nil && len(queue.Waiting) == requests
	})
	last := harness.Open(t, app.ChatRequest(model, true))
	_, err := bufio.NewReader(last.Body).ReadString('\n')
	testkit.Check(t, err)
	testkit.Check(t, last.Body.Close())
	release()
}

func TestOfficialClients(t *testing.T) {
	t.Parallel()
	clients, text := installClients(t), strings.Join(realReply, "")
	withLlamaServer := func(t *testing.T, model gguf.Model) harness.OpenAIApp {
		t.Parallel()
		s := harness.NewScratch(t)
		s.Setenv("LEMONADE_BASE_URL=" + runLlamaServer(s, writeModel(s, "tiny", model), "--alias", "tiny"))
		return s.EnableOpenAI()
	}

	t.Run("Anthropic's and OpenAI's get text from a real llama-server", func(t *testing.T) {
		app := withLlamaServer(t, gguf.Model{Reply: realReply})
		wantLines(t, clients.begin(app, "anthropic", "tiny", "hi", "plain", "stream", "count"), "plain: "+text, "stream: "+text, "count: true")
		wantLines(t, clients.begin(app, "openai", "tiny", "hi", "plain", "stream", "respond"), "plain: "+text, "stream: "+text, "respond: "+text)
		testkit.Eventually(t, "all five answers' tokens are counted", func() bool {
			keys, err := app.S.Client().OpenAIKeys(t.Context())
			return err == nil && keys.Usage[0].Requests == 5 && keys.Usage[0].AnswerTokens == 5*int64(len(realReply)+1)
		})
	})
	t.Run("and tool calls", func(t *testing.T) {
		app := withLlamaServer(t, gguf.ToolCaller("get_weather", `{"city": "Paris"}`))
		for _, name := range []string{"anthropic", "openai"} {
			wantLines(t, clients.begin(app, name, "tiny", "hi", "tool", "tool-stream"), "tool: get_weather(Paris)", "tool-stream: get_weather(Paris)")
		}
	})
	t.Run("and raise their own errors for an overflow after a wait", func(t *testing.T) {
		app, long := withLlamaServer(t, gguf.Model{Reply: realReply}), strings.Repeat("long ", 2000)
		var anthropic, openai *harness.Running
		outwaitKeepalives(t, app, "tiny", 5, func() {
			anthropic, openai = clients.begin(app, "anthropic", "tiny", long, "plain+stream"), clients.begin(app, "openai", "tiny", long, "plain+stream+respond")
		})
		wantLines(t, anthropic, "plain: BadRequestError 400 invalid_request_error, overflow", "stream: APIError invalid_request_error, overflow")
		wantLines(t, openai, "plain: BadRequestError 400 context_length_exceeded, overflow",
			"stream: APIError context_length_exceeded, overflow", "respond: APIError context_length_exceeded, overflow")
	})
	t.Run("Ollama's works through Lemonade", func(t *testing.T) {
		_, server, app := harness.OpenAIHome(t)
		const reply = ": Hello from model A."
		wantLines(t, clients.begin(app, "ollama", "tiny-a:latest", "hi", "plain", "stream", "generate", "tool", "tool-stream", "list", "show", "ps", "unload", "ps"),
			"plain"+reply, "stream"+reply, "generate"+reply, "tool: get_weather(Paris)", "tool-stream: get_weather(Paris)",
			"list: tiny-a:latest tiny-b:latest", "show: completion,tools", "ps: tiny-a:latest", "unload: unload", "ps: ")
		server.Set(script.Behaviour{Models: []script.Model{{ID: "tiny-e", Labels: []string{"embeddings"}, Downloaded: true}}})
		wantLines(t, clients.begin(app, "ollama", "tiny-e", "hi", "embed"), "embed: 1")
	})
	t.Run("and raises its own errors for an overflow after a wait", func(t *testing.T) {
		_, server, app := harness.OpenAIHome(t)
		server.Set(script.Behaviour{Fault: script.Overflow})
		var ollama *harness.Running
		outwaitKeepalives(t, app, "tiny-a", 2, func() { ollama = clients.begin(app, "ollama", "tiny-a", "hi", "plain+stream") })
		wantLines(t, ollama, "plain: ResponseError 400, overflow", "stream: Error, overflow")
	})
}
