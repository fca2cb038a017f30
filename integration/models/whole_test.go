package models

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"gaiad/client"
	"gaiad/integration/gguf"
	"gaiad/integration/internal/harness"
	"gaiad/integration/internal/lessee"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

// questions are one in each dialect, with the name of its limit on the answer.
var questions = map[string]struct{ fields, limit, cut string }{
	"/v1/chat/completions": {hello, `"max_tokens":%d`, `"finish_reason":"length"`},
	"/v1/completions":      {`"prompt":"hi"`, `"max_tokens":%d`, `"finish_reason":"length"`},
	"/v1/messages":         {hello, `"max_tokens":%d`, `"stop_reason":"max_tokens"`},
	"/v1/responses":        {`"input":"hi"`, `"max_output_tokens":%d`, `"reason":"max_output_tokens"`},
	"/api/chat":            {hello, `"options":{"num_predict":%d}`, `"done_reason":"length"`},
}

const hello = `"messages":[{"role":"user","content":"hi"}]`

func question(app harness.OpenAIApp, path, model string, stream bool, limit int) *http.Request {
	q := questions[path]
	body := fmt.Sprintf(`{"model":%q,"stream":%t,%s,`+q.limit+`}`, model, stream, q.fields, limit)
	return harness.NewRequest(app.S.T, http.MethodPost, app.URL+path, app.Key, body)
}

func sendWhole(app harness.OpenAIApp, path, body string) harness.Reply {
	return app.Attempt(harness.NewRequest(app.S.T, http.MethodPost, app.URL+path, app.Key, body))
}

// importedHome has a generated model on a real llama-server, behind the stand-in Lemonade.
func importedHome(t *testing.T, model gguf.Model, flags ...string) (*harness.Scratch, harness.OpenAIApp) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.InstallLemonadeWithLlamaServer()
	s.Must(append([]string{"models", "import", writeModel(s, "tiny", model), "--name", "tiny"}, flags...)...)
	return s, s.EnableOpenAI()
}

func TestEveryRequestCanBeStopped(t *testing.T) {
	s, server, app, _ := sharingHome(t, script.Behaviour{})
	stopped := 0
	for path := range questions {
		for _, stop := range []string{"leave", "cancel"} {
			ctx, leave := context.WithCancel(t.Context())
			var caller sync.WaitGroup
			caller.Go(func() { app.Attempt(question(app, path, "tiny-a", false, 99).WithContext(ctx)) })
			server.Await(script.Seated, stopped+1)
			if stop == "cancel" {
				s.Must("cancel", harness.Parse[client.Runs](t, s.Must("runs", "--json")).Runs[0].ID)
			}
			leave()
			caller.Wait()
			stopped++
			server.Await(script.Abandoned, stopped)
			awaitSlot(s, "|")
			s.AwaitNoRuns()
		}
	}
}

func TestEachDialectOnARealLlamaServer(t *testing.T) {
	s, app := importedHome(t, gguf.Model{Reply: []string{"one", " two"}, Endless: true})
	for path, q := range questions {
		for _, stream := range []bool{false, true} {
			got := app.Attempt(question(app, path, "tiny", stream, 3)).Want(200, " two", q.cut)
			testkit.Equal(t, path+" also says stop, or shows the reading", strings.Contains(got.Body, `"stop"`) || strings.Contains(got.Body, "progress\":{"), false)
		}
	}
	used := sendWhole(app, "/v1/messages", `{"model":"tiny","max_tokens":9,"stop_sequences":["o t"],`+hello+`}`).
		Want(200, `"stop_reason":"max_tokens"`)
	usage := harness.Parse[struct{ Usage map[string]int }](t, used.Body).Usage
	sendWhole(app, "/v1/messages/count_tokens", `{"model":"tiny",`+hello+`}`).
		Want(200, fmt.Sprintf(`{"input_tokens":%d}`, usage["input_tokens"]+usage["cache_read_input_tokens"]))
	sendWhole(app, "/v1/messages", `{"model":"tiny","max_tokens":99,"stop_sequences":["e t"],`+hello+`}`).Want(200, `"text":"on"`, `"stop_sequence":"e t"`)

	// The model was trained on 32,768 tokens, and no request changes its context.
	s.Must("models", "unload")
	sendWhole(app, "/api/generate", `{"model":"tiny","options":{"num_ctx":512}}`).Want(200, `"done_reason":"load"`, `"response":""`)
	s.Lemond().Call("GET", "/health", "").Want(200, `"ctx_size":32768`)
	sendWhole(app, "/api/show", `{"model":"","name":"tiny"}`).Want(200, `"llama.context_length":32768`)
	app.Get("/api/ps").Want(200, `"context_length":32768`)
	app.Get("/v1/models").Want(200, `"context_length":32768`)
}

func TestAnswersThatOutgrowAContextTogetherAreBothWhole(t *testing.T) {
	s, app := importedHome(t, gguf.Model{Reply: []string{"~"}, Endless: true}) // one token, also when it is read back
	s.Must("models", "load", "tiny", "--ctx-size", "2560")
	const tokens = 1800
	ask := func(stream bool) {
		got := app.Attempt(question(app, "/v1/chat/completions", "tiny", stream, tokens)).Want(200, `"finish_reason":"length"`)
		testkit.Equal(t, "its tokens", strings.Count(got.Body, "~"), tokens)
	}
	s.AskUntilOneYields(func() { ask(false) }, func() { ask(true) })
}

func TestAnImageForATextModelIsRefusedAndChangesNothing(t *testing.T) {
	s, app := importedHome(t, gguf.Model{Reply: []string{"one", " two"}, Endless: true, Slow: true})
	s.Must("models", "load", "tiny", "--ctx-size", "16384")
	writing := harness.Open(t, question(app, "/v1/messages", "tiny", true, 32000))
	defer writing.Body.Close()
	image := `{"model":"tiny","stream":false,"prompt":"hi","images":["` + strings.Repeat("AAAA", 15<<10) + `"]}`
	sendWhole(app, "/api/generate", image).Want(500, "image input is not supported")
	app.Attempt(question(app, "/v1/chat/completions", "tiny", false, 2)).Want(200, "one two")
	testkit.Equal(t, "answers still being written", len(harness.Parse[client.Runs](t, s.Must("runs", "--json")).Runs) > 0, true)
}

func TestBackgroundWorkThatIsReadingMakesWay(t *testing.T) {
	s, app := importedHome(t, gguf.Model{Reply: []string{"one", " two"}})
	s.Must("models", "load", "tiny")
	batch := s.NewOpenAIApp("batch", "--priority", "background")
	long := `{"model":"tiny","stream":true,"return_progress":true,"messages":[{"role":"user","content":"` + strings.Repeat("a", 28000) + `"}]}`
	reading := harness.Open(t, harness.NewRequest(t, http.MethodPost, batch.URL+"/v1/chat/completions", batch.Key, long)) // at its first progress
	defer reading.Body.Close()
	app.Attempt(question(app, "/v1/chat/completions", "tiny", false, 2)).Want(200, "one two")
	s.AwaitLog("slot.interrupted")
}

func TestAnEmbedderTakesATextAsLongAsItsContext(t *testing.T) {
	s, app := importedHome(t, gguf.Model{Embeddings: true}, "--embedding")
	sendWhole(app, "/api/embed", `{"model":"tiny","input":["`+strings.Repeat("a", 2000)+`","b"]}`).Want(200, `"embeddings":[[`, `],[`)
	testkit.Contains(t, s.Must("models", "show", "tiny", "--json"), `"ctx_size": 2048`)
}

func TestAPersonsRunIsInteractiveFromItsStartToItsEnd(t *testing.T) {
	s, server, _, batch := sharingHome(t, script.Behaviour{})
	agent := s.InstallAgent("gaia").Ensure()
	asAgent, step := s.Record(), client.SlotRequest{Model: "tiny-a", Priority: client.Background}
	asAgent.Token = agent.Token
	person := s.TakeSlot(`{"model":"tiny-c"}`)
	ask := s.Begin(s.Command("ask", "--agent", "gaia", agentscript.Hold))
	testkit.Eventually(t, "the run is open", func() bool { return strings.Contains(s.Must("runs"), "gaia") })
	background := say(batch, "tiny-b", "hello")
	awaitSlot(s, "tiny-c | lease")
	granted := make(chan func())
	go func() {
		_, release, _ := lessee.Hold(t.Context(), asAgent, step)
		granted <- release
	}()
	testkit.Eventually(t, "ask shows its place", func() bool { return strings.Contains(ask.Stderr.String(), "position 1 of 2") })
	person()
	(<-granted)()
	awaitSlot(s, "| run") // between two steps

	_, _, err := lessee.Hold(t.Context(), asAgent, step)
	testkit.Check(t, err)
	s.Must("cancel", harness.Parse[client.Runs](t, s.Must("runs", "--json")).Runs[0].ID) // which frees that lease
	server.LetGo()
	wantHello(background)
}

func TestALeaseIsListedAndCanBeCancelled(t *testing.T) {
	s, server, app, _ := sharingHome(t, script.Behaviour{})
	server.LetGo()
	s.TakeSlot(`{"model":"tiny-a","name":"forgetful"}`)
	waiting := say(app, "tiny-b", "hello")
	awaitSlot(s, "tiny-a | lease")
	for _, run := range harness.Parse[client.Runs](t, s.Must("runs", "--json")).Runs {
		if run.Client == "forgetful" {
			s.Must("cancel", run.ID)
		}
	}
	wantHello(waiting)
}
