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
			"/v1/messages?beta=true": "/v1/messages", "/v1/v1/messages": "/v1/messages", "/api/v1/messages/count_tokens": "/v1/messages/count_tokens",
			"/api/v1/chat/completions/": "/api/v1/chat/completions", "//v1//embeddings": "/api/v1/embeddings", "/infill": "/api/v1/infill",
			"/tokenize": "/api/v1/tokenize", "/api/chat": "/api/chat", "/api/embed": "/api/embed", "/api/embeddings": "/api/embeddings",
		} {
			r.call("POST "+asked, plainBody).want(t, 200, "POST "+sent+" "+plainBody)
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
	testkit.Equal(t, "llama-server's", addressOf(llama, "/v1/infill").Path+" "+addressOf(llama, "/v1/messages").Path, "/infill /v1/messages")
}

func TestAKeyIsFoundWhereEachDialectPutsIt(t *testing.T) {
	withRig(t, echo, func(t *testing.T, r *rig) {
		r.call("POST /v1/messages", plainBody, "Authorization", "Bearer other", "X-Api-Key", r.key).want(t, 200)
		r.call("POST /v1/messages", plainBody, "Authorization", "", "X-Api-Key", "wrong").want(t, 401, `"type":"authentication_error"`)
		inURL := r.request(t.Context(), "POST /api/chat", plainBody)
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
		{"/v1/messages", streamBody, "messages-stream.sse", 200, 200, ping + "event: message_start", "message_stop"},
		{"/v1/messages", streamBody, "messages-overflow-stream.sse", 200, 200, ping + "event: error\n", `"invalid_request_error","message":"prompt is too long`},
		{"/v1/messages", plainBody, "messages-overflow.json", 400, 400, `{"type":"error"`, "prompt is too long"},
		{"/v1/messages", plainBody, "messages-unknown-model.json", 404, 404, `{"type":"error"`, `"not_found_error","message":"model 'nope'`},
		{"/v1/messages/count_tokens", plainBody, "messages-count-tokens.json", 404, 404, `{"type":"error"`, "has no route /v1/messages/count_tokens"},
		{"/v1/responses", streamBody, "chat-overflow-stream.sse", 200, 200, ": keepalive\n\nevent: response.failed\ndata: {\"type\":\"response.failed\"",
			`"status":"failed","output":[],"error":{"code":"context_length_exceeded"`},
		{"/api/chat", plainBody, "ollama-chat.ndjson", 200, 200, ` {"created_at"`, `"done":true`},
		{"/api/chat", plainBody, "ollama-unknown-model.json", 404, 200, ` {"error":"model 'nope'`, "first\"}\n"},
		{"/api/chat", `{"model":"m","stream":false}`, "ollama-unknown-model.json", 404, 404, `{"error":"model 'nope'`, ""},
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
	const delta = "event: response.output_text.delta\ndata: {\"delta\":\"data: {\\\"error\\\":1}\"}\n\n"
	withRig(t, func(w http.ResponseWriter, _ *http.Request) {
		emit(w, delta+"data: {\"error\":{\"message\":\"died\"}}\n\n")
	}, func(t *testing.T, r *rig) {
		r.call("POST /v1/responses", streamBody).want(t, 200, delta+"event: response.failed\n", `"code":"server_error","message":"died"`)
	})
}

func TestAnErrorThatLemonadeDropsFromAnOllamaStreamIsTold(t *testing.T) {
	const emptied = `{"created_at":"2024-01-01T00:00:00Z","done":false,"model":"m"}` + "\n" + `{"done":true}` + "\n"
	const word = `{"done":false,"response":"Hello"}` + "\n"
	withRig(t, func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		w.Header().Set("Content-Type", jsonLines.contentType)
		switch {
		case bytes.Contains(body, []byte(`"stream":false`)):
			w.WriteHeader(500)
			_, _ = io.WriteString(w, `{"error":"request (9 tokens) exceeds the available context size (4 tokens), try increasing it"}`)
		case bytes.Contains(body, []byte("later")):
			_, _ = io.WriteString(w, word+emptied)
		default:
			_, _ = io.WriteString(w, emptied)
		}
	}, func(t *testing.T, r *rig) {
		r.call("POST /api/generate", plainBody).want(t, 400, `{"error":"request (9 tokens)`)
		cut := r.call("POST /api/generate", `{"model":"m","prompt":"later"}`).want(t, 200, word+`{"error":"the model failed`)
		testkit.Equal(t, "it passes for whole", strings.Contains(cut.body, `"done":true`), false)
	})
}

func TestAMessagesStreamChangesOnlyIfItLacksItsFirstBlock(t *testing.T) {
	for recording, added := range map[string]string{"messages-stream.sse": "", "messages-tool-stream.sse": emptyBlock} {
		withRig(t, replay(t, 200, recording), func(t *testing.T, r *rig) {
			want := strings.Replace(testkit.ReadFile(t, "testdata/"+recording), blockStart, added+blockStart, 1)
			testkit.Equal(t, recording, r.call("POST /v1/messages", streamBody).want(t, 200).body, want)
		})
	}
}

func TestKeepAliveZeroBecomesOurOwnUnload(t *testing.T) {
	var r *rig
	var sent []string
	withRig(t, func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		sent = append(sent, request.URL.Path+" "+string(body))
		if request.URL.Path == "/api/generate" && bytes.Contains(body, []byte(`"keep_alive":0`)) {
			r.useOwn() // gaiad unloads nothing on an external server
		}
		_, _ = io.WriteString(w, "{}")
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
	withRig(t, func(w http.ResponseWriter, request *http.Request) {
		switch request.URL.Path {
		case "/api/v1/models":
			_, _ = io.WriteString(w, `{"data":[{"id":"big"},{"id":"small"}]}`)
		case "/api/tags":
			_, _ = io.WriteString(w, `{"models":[{"name":"small:latest"}]}`)
		default:
			echo(w, request)
		}
	}, func(t *testing.T, r *rig) {
		r.listed.Store(`{"data":[{"id":"big"},{"id":"small"}]}`)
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
		r.call("POST /api/show", `{"name":"gpt-4o-mini:latest"}`).want(t, 200, `{"name":"small"}`)
		r.call("GET /v1/models", "").want(t, 200, `{"data":[{"id":"big"},{"id":"small"},{"id":"gpt-4o-mini"}]}`)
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
	for recording, want := range map[string]string{
		"chat.json": "/v1/chat/completions 25 6 true", "chat-stream.sse": "/v1/chat/completions 25 6 true", "responses-stream.sse": "/v1/responses 25 6 false",
		"messages.json": "/v1/messages 25 6 false", "messages-stream.sse": "/v1/messages 0 0 false",
		"ollama-chat.json": "/api/chat 1 6 true", "ollama-generate.ndjson": "/api/generate 4 6 false",
	} {
		withRig(t, replay(t, 200, recording), func(t *testing.T, r *rig) {
			path := strings.Fields(want)[0]
			r.call("POST "+path, `{"model":"user.m:latest"}`).want(t, 200)
			synctest.Wait()
			use := r.gateway.Usage()[0]
			testkit.Equal(t, recording, fmt.Sprintln(use.Key, use.Model, path, use.PromptTokens, use.AnswerTokens, use.TokensPerSecond > 0), "app m "+want+"\n")
		})
	}
}
