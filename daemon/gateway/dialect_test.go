package gateway

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gaiad/daemon/models"
	"gaiad/internal/modelserver"
	"gaiad/internal/testkit"
)

// inQueue sends a request that waits for the slot through one keepalive.
func (r *rig) inQueue(what, body string) answer {
	r.hold()
	time.AfterFunc(keepaliveEvery+time.Second, r.free)
	return r.call(what, body)
}

func TestRoutesReachTheServersOwn(t *testing.T) {
	withRig(t, echo, func(t *testing.T, r *rig) {
		for asked, sent := range map[string]string{
			"/api/v1/chat/completions/": "/api/v1/chat/completions", "//v1//embeddings": "/api/v1/embeddings", "/infill": "/api/v1/infill",
			"/tokenize": "/api/v1/tokenize", "/v1/classify": "/api/v1/classify",
		} {
			r.call("POST "+asked, plainBody).want(t, 200, "POST "+sent+" "+plainBody)
		}
		for asked, sent := range map[string]string{
			"/v1/messages?beta=true": "chat/completions", "/v1/v1/messages": "chat/completions", "/api/v1/messages/count_tokens": "chat/completions",
			"/api/chat": "chat/completions", "/api/embed": "embeddings", "/api/embeddings": "embeddings",
		} {
			body := map[bool]string{true: plainBody, false: asking(false)}[sent == "embeddings"]
			r.call("POST "+asked, body).want(t, 502, "POST /api/v1/"+sent) // an echo is no answer, and is quoted
		}
		asked := r.asked.Load()
		for _, path := range []string{"pull", "delete", "create", "copy", "push", "blobs/x", "chat/../pull"} {
			r.call("POST /api/"+path, plainBody).want(t, 404, `{"error":"there is no route`)
		}
		r.call("POST /api/v1/unload", plainBody).want(t, 404, "unknown_url")
		r.call("GET /health", "", "Authorization", "").want(t, 200, `"ok"`)
		testkit.Equal(t, "further requests to the server", r.asked.Load(), asked)
	})
	llama := &models.Server{Endpoint: modelserver.Endpoint{BaseURL: "http://127.0.0.1:8080/v1"}}
	testkit.Equal(t, "llama-server's", addressOf(llama, "/v1/infill").Path+" "+addressOf(llama, chatPath).Path, "/infill /v1/chat/completions")
}

func TestAKeyIsFoundWhereEachDialectPutsIt(t *testing.T) {
	withRig(t, replay(t, 200, "chat.json"), func(t *testing.T, r *rig) {
		r.call("POST /v1/messages", asking(false), "Authorization", "Bearer other", "X-Api-Key", r.key).want(t, 200)
		r.call("POST /v1/messages", plainBody, "Authorization", "", "X-Api-Key", "wrong").want(t, 401, `"type":"authentication_error"`)
		inURL := r.request(t.Context(), "POST /api/chat", asking(false))
		inURL.SetBasicAuth("anyone", r.key)
		r.send(inURL).want(t, 200)
	})
}

func TestEachDialectGetsItsOwnKeepalivesAndErrors(t *testing.T) {
	const ping = "event: ping\ndata: {\"type\":\"ping\"}\n\n"
	for _, c := range []struct {
		route, body, recording string
		recorded, status       int
		begins, has            string
	}{
		{"/v1/messages", asking(true), "chat-stream.sse", 200, 200, ping + "event: message_start", "message_stop"},
		{"/v1/messages", asking(true), "chat-overflow-stream.sse", 200, 200, ping + "event: error\n", `"invalid_request_error","message":"prompt is too long`},
		{"/v1/messages", asking(false), "chat-overflow.json", 400, 400, `{"type":"error"`, "prompt is too long"},
		{"/v1/messages", asking(false), "chat-unknown-model.json", 404, 404, `{"type":"error"`, `"not_found_error","message":"Model 'nope'`},
		{"/v1/messages", asking(false), "404-route.json", 404, 404, `{"type":"error"`, "has no route /api/v1/chat/completions"},
		{"/v1/responses", responsesBody, "chat-overflow-stream.sse", 200, 200, ": keepalive\n\nevent: response.failed\ndata: {\"type\":\"response.failed\"",
			`"status":"failed","output":[],"error":{"code":"context_length_exceeded"`},
		{"/api/chat", asking(true), "chat-stream.sse", 200, 200, ` {"created_at"`, `"done":true`},
		{"/api/chat", asking(true), "chat-unknown-model.json", 404, 200, ` {"error":"Model 'nope'`, "\"}\n"},
		{"/api/chat", asking(false), "chat-unknown-model.json", 404, 404, `{"error":"Model 'nope'`, ""},
	} {
		t.Run(c.route+" "+c.recording, func(t *testing.T) {
			withRig(t, replay(t, c.recorded, c.recording), func(t *testing.T, r *rig) {
				got := r.inQueue("POST "+c.route, c.body).want(t, c.status, c.has)
				testkit.Equal(t, "the start", got.body[:len(c.begins)], c.begins)
				time.Sleep(2 * keepaliveEvery)
			})
		})
	}
}

func TestAnErrorThatArrivesWithTokensStillEndsTheStreamProperly(t *testing.T) {
	const delta = `data: {"choices":[{"delta":{"content":"data: {\"error\":1}"}}]}` + "\n\n"
	withRig(t, func(w http.ResponseWriter, _ *http.Request) {
		emit(w, delta+"data: {\"error\":{\"message\":\"died\"}}\n\n")
	}, func(t *testing.T, r *rig) {
		r.call("POST /v1/responses", responsesBody).
			want(t, 200, `"delta":"data: {\"error\":1}"`, "}\n\nevent: response.failed\n", `"code":"server_error","message":"died"`)
		r.call(chat, streamBody).want(t, 200, delta+`data: {"error":{"message":"died"`)
	})
}

func TestAServersOwnWordsReachTheCallerInEveryDialect(t *testing.T) {
	for _, c := range []struct {
		status int
		body   string
	}{
		{400, `{"error":"WORDS"}`}, {422, `{"detail":"WORDS"}`}, {422, `{"detail":[{"msg":"WORDS"}]}`}, {400, `{"object":"error","message":"WORDS"}`},
		{502, `<html>WORDS</html>`}, {404, `{"error":{"message":"WORDS"}}`}, {404, "WORDS"}, {401, `{"message":"WORDS"}`}, {500, `["WORDS"]`},
		{200, `{"error":{"message":"WORDS"}}`},
	} {
		withRig(t, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		}, func(t *testing.T, r *rig) {
			for path, body := range map[string]string{
				chatPath: asking(true), "/v1/messages": asking(true), "/api/chat": asking(false), "/v1/responses": responsesBody, "/api/embed": plainBody,
			} {
				testkit.Contains(t, path+" "+r.call("POST "+path, body).body, "WORDS")
			}
		})
	}
}

func TestKeepAliveZeroBecomesOurOwnUnload(t *testing.T) {
	var r *rig
	var sent []string
	withRig(t, func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		sent = append(sent, request.URL.Path+" "+string(body))
		if len(sent) == 2 {
			r.useOwn() // gaiad unloads nothing on an external server
		}
		_, _ = io.WriteString(w, `{"choices":[{"finish_reason":"stop"}]}`)
	}, func(t *testing.T, rig *rig) {
		r = rig
		const unload = `/api/v1/unload {"model_name":"m"}`
		r.call("POST /api/generate", `{"model":"m","prompt":" ","keep_alive":"5m"}`).want(t, 200)
		synctest.Wait()
		testkit.Equal(t, "requests for another time", len(sent), 1)
		r.call("POST /api/generate", `{"model":"m","prompt":" ","keep_alive":0}`).want(t, 200)
		synctest.Wait()
		testkit.Equal(t, "after its answer", strings.Join(sent[2:], ""), unload)
		for _, body := range []string{`"keep_alive":0`, `"keep_alive":"0s","messages":[ ]`, `"messages":null,"keep_alive":0.0`} {
			sent = nil
			r.call("POST /api/chat", `{"model":"m:latest",`+body+`}`).want(t, 200, `"done_reason":"unload"`)
			testkit.Equal(t, "all that the server was sent", strings.Join(sent, ""), unload)
		}
	})
}

func TestABodyIsServedOrRefusedForItsRealCause(t *testing.T) {
	withRig(t, echo, func(t *testing.T, r *rig) {
		var packed bytes.Buffer
		writer := gzip.NewWriter(&packed)
		_, _ = io.WriteString(writer, plainBody)
		_ = writer.Close()
		r.call(chat, packed.String(), "Content-Encoding", "gzip").want(t, 200, "completions "+plainBody)
		r.call(chat, "\ufeff"+plainBody).want(t, 200, "completions "+plainBody)
		r.call(chat, "\xff\xfe"+strings.Join(strings.Split(plainBody, ""), "\x00")+"\x00").want(t, 200, "completions "+plainBody)

		r.call(chat, "junk", "Content-Encoding", "zstd").want(t, 415, "zstd")
		r.call(chat, "this is not gzip", "Content-Encoding", "gzip").want(t, 400, "gzip")
		r.call(chat, "--x", "Content-Type", "multipart/form-data").want(t, 400, "no boundary")
		r.call(chat, "").want(t, 400, "empty")
		r.call(chat, `{"model":"m",}`).want(t, 400, "at byte 14")
		r.call(chat, `{"model":"m"`).want(t, 400, "ends before")
	})
}

func TestAliasesAndTheDefaultModel(t *testing.T) {
	withRig(t, echo, func(t *testing.T, r *rig) {
		r.listed.Store(`{"data":[{"id":"big"},{"id":"small","max_model_len":512}]}`)
		r.call(chat, `{}`).want(t, 400, "gaiad openai default")
		r.call(chat, `{"model":"gpt-4o-mini"}`).want(t, 200, `{"model":"gpt-4o-mini"}`)
		testkit.WriteFile(t, r.paths.InHost("gaiad-models.json"),
			`{"format":1,"port_default":"big","aliases":{"gpt-4o-mini":"small"}}`)
		time.Sleep(time.Second)

		filler := `"text":"` + strings.Repeat("x", maxInMemory) + `"`
		for asked, sent := range map[string]string{
			`{"b":1, "model":"gpt-4o-mini","a":2}`: `{"b":1, "model":"small","a":2}`, `{"model":"claude-opus-4"}`: `{"model":"big"}`,
			`{"model":"gpt-4o-mini:latest"}`: `{"model":"small"}`, `{"model":"small"}`: `{"model":"small"}`, `{"model":"unknown"}`: `{"model":"big"}`,
			`{}`: `{"model":"big"}`, `{"a":1}`: `{"model":"big","a":1}`, `{` + filler + `,"model":"gpt-4o-mini"}`: `{` + filler + `,"model":"small"}`,
		} {
			r.call(chat, asked).want(t, 200, "completions "+sent)
		}
		r.call("POST /v1/embeddings", `{"model":"unknown"}`).want(t, 200, `{"model":"unknown"}`)
		r.call("POST /api/show", `{"name":"gpt-4o-mini:latest"}`).want(t, 200, `"num_ctx 512"`)
		r.call("GET /v1/models", "").want(t, 200, `[{"id":"big"},{"id":"small","max_model_len":512},{"id":"gpt-4o-mini","max_model_len":512}]`)
		r.call("GET /api/tags", "").want(t, 200, `"name":"gpt-4o-mini:latest"`)

		var body bytes.Buffer
		form := multipart.NewWriter(&body)
		_, _, _ = form.WriteField("model", "gpt-4o-mini"), form.WriteField("file", "sound"), form.Close()
		r.call("POST /v1/audio/transcriptions", body.String(), "Content-Type", form.FormDataContentType()).want(t, 200, "\r\nsound\r\n", "\r\nsmall\r\n")

		testkit.WriteFile(t, r.paths.InHost("gaiad-models.json"), `{`)
		time.Sleep(time.Second)
		r.call(chat, plainBody).want(t, 200)
		r.call(chat, `{}`).want(t, 503, "cannot read the aliases")
	})
}

func TestUsageIsReadFromEachDialect(t *testing.T) {
	for _, recording := range []string{"chat.json", "chat-stream.sse"} {
		for path, body := range map[string]string{chatPath: asking(false), "/v1/messages": asking(true), "/api/chat": asking(false), "/v1/responses": responsesBody} {
			withRig(t, replay(t, 200, recording), func(t *testing.T, r *rig) {
				r.call("POST "+path, strings.Replace(body, `"m"`, `"user.m:latest"`, 1)).want(t, 200)
				synctest.Wait()
				use := r.gateway.Usage()[0]
				testkit.Equal(t, recording+path, fmt.Sprintln(use.Key, use.Model, use.PromptTokens, use.AnswerTokens, use.TokensPerSecond > 0), "app m 25 6 true\n")
			})
		}
	}
}

func TestAnOllamaStreamTellsItsError(t *testing.T) {
	const overflow = `data: {"error":{"message":"request (9 tokens) exceeds the available context size (4 tokens)"}}` + "\n\n"
	withRig(t, func(w http.ResponseWriter, request *http.Request) {
		if body, _ := io.ReadAll(request.Body); bytes.Contains(body, []byte("later")) {
			emit(w, word)
		}
		emit(w, overflow)
	}, func(t *testing.T, r *rig) {
		r.call("POST /api/generate", `{"model":"m","prompt":"now"}`).want(t, 400, `{"error":"request (9 tokens)`)
		cut := r.call("POST /api/generate", `{"model":"m","prompt":"later"}`).want(t, 200, `"response":"Hello"}`+"\n"+`{"error":"request (9 tokens)`)
		testkit.Equal(t, "it passes for whole", strings.Contains(cut.body, `"done":true`), false)
	})
}

func TestAMessagesStreamOfOnlyACallBeginsWithBlock0(t *testing.T) {
	withRig(t, replay(t, 200, "chat-tool-stream.sse"), func(t *testing.T, r *rig) {
		r.call("POST /v1/messages", asking(true)).want(t, 200, `"name":"get_weather","type":"tool_use"},"index":0`, `"stop_reason":"tool_use"`)
	})
}

func TestAPlainServerIsAskedHowManyTokensAPromptHas(t *testing.T) {
	withRig(t, replay(t, 200, "chat.json"), func(t *testing.T, r *rig) {
		r.call("POST /v1/messages/count_tokens", asking(false)).want(t, 200, `{"input_tokens":25}`)
	})
}

// asking is a question in the dialects of Anthropic and Ollama, and in chat.
func asking(stream bool) string {
	return fmt.Sprintf(`{"model":"m","stream":%t,"messages":[{"role":"user","content":"hi"}]}`, stream)
}

const (
	responsesBody = `{"model":"m","stream":true,"input":"hi"}`
	word          = `data: {"choices":[{"delta":{"content":"Hello"}}]}` + "\n\n"
)
