package gateway

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"gaiad/client"
	"gaiad/internal/events"
	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/testkit"
)

func TestOnlyInferenceRoutesReachTheServer(t *testing.T) {
	withRig(t, func(w http.ResponseWriter, request *http.Request) {
		if request.Header.Get("Authorization") != "Bearer server-key" || request.Header.Get("Cookie") != "" {
			t.Errorf("the server got %v", request.Header)
		}
		echo(w, request)
	}, func(t *testing.T, r *rig) {
		for _, path := range []string{"load", "unload", "pull", "delete", "install", "cloud/auth", "../internal/shutdown", "embeddings/../pull"} {
			r.call("POST /v1/"+path, plainBody).want(t, 404, "unknown_url")
		}
		r.call("POST /v1/models/check-updates", "").want(t, 405)
		r.call("DELETE /v1/models/m", "").want(t, 405)
		testkit.Equal(t, "Allow", r.call("GET /v1/embeddings", "").want(t, 405).header.Get("Allow"), "POST")
		testkit.Equal(t, "requests to the server", r.asked.Load()+r.wakes(), 0)

		for _, path := range []string{
			"chat/completions", "completions", "embeddings", "reranking", "audio/speech", "audio/transcriptions",
			"audio/generations", "images/generations", "images/edits", "images/variations", "images/upscale",
		} {
			r.call("POST /v1/"+path, plainBody, "Cookie", "a=b").want(t, 200, "POST /api/v1/"+path+" "+plainBody)
		}
	})
}

func TestAKeyOpensItsScopeAtItsPriority(t *testing.T) {
	withRig(t, echo, func(t *testing.T, r *rig) {
		r.call(chat, plainBody, "Authorization", "").want(t, 401, "invalid_api_key", "key create")
		r.call(chat, plainBody, "Authorization", "Bearer "+hashOf(r.key)).want(t, 401, "invalid_api_key")
		metrics := "Bearer " + r.newKey(client.OpenAIKeyRequest{Name: "scraper", Scope: client.ScopeMetrics})
		r.call("GET /metrics", "", "Authorization", metrics).want(t, 200, "gaiad_up")
		r.call("GET /v1/models", "", "Authorization", metrics).want(t, 403)
		r.call("GET /metrics", "").want(t, 403, "--metrics")
		testkit.Equal(t, "wakes", r.wakes(), 0)

		batch := r.newKey(client.OpenAIKeyRequest{Name: "batch", Priority: client.Background})
		for _, c := range [][3]string{{r.key, "", "interactive"}, {r.key, "Background", "background"}, {batch, "interactive", "background"}} {
			r.call(chat, plainBody, "Authorization", "Bearer "+c[0], client.PriorityHeader, c[1]).want(t, 200)
			testkit.Equal(t, "priority", r.lastTurn().Priority, client.Priority(c[2]))
		}
		r.call(chat, plainBody, client.PriorityHeader, "urgent").want(t, 400, client.PriorityHeader)
	})
}

func TestOnlyListedPagesMayCall(t *testing.T) {
	withRig(t, echo, func(t *testing.T, r *rig) {
		const page = "https://chat.example.com"
		for _, origin := range []string{page, "http://localhost:3000", "null", ""} {
			refused := r.call(chat, plainBody, "Origin", origin).want(t, 403, "openai_origins")
			testkit.Equal(t, "allowed origin", refused.header.Get("Access-Control-Allow-Origin"), "")
		}
		testkit.WriteFile(t, r.paths.Settings(), `openai_origins = ["https://Chat.example.com:443/"]`)
		time.Sleep(time.Second)
		preflight := r.call("OPTIONS /v1/chat/completions", "", "Authorization", "", "Origin", page, "Access-Control-Request-Headers", "authorization")
		testkit.Equal(t, "allowed headers", preflight.want(t, 204).header.Get("Access-Control-Allow-Headers"), "authorization")
		testkit.Equal(t, "allowed origin", r.call(chat, plainBody, "Origin", page).want(t, 200).header.Get("Access-Control-Allow-Origin"), page)
		r.call(chat, plainBody, "Origin", page, "Authorization", "").want(t, 401)

		rebound := r.request(t.Context(), chat, plainBody)
		rebound.Host = "example.com"
		r.send(rebound).want(t, 400, "Host")
	})
}

func TestKeysOfTheFirstFormatStillOpen(t *testing.T) {
	key, found, err := (&keyStore{paths: home.Paths{Host: "testdata/format-1"}}).find("sk-gaiad-fixture")
	testkit.Check(t, err)
	testkit.Equal(t, "found", found, true)
	want := client.OpenAIKey{Name: "editor", Scope: "inference", Priority: "background", CreatedAt: 1798180000.5}
	testkit.Equal(t, "key", fmt.Sprintf("%#v", key), fmt.Sprintf("%#v", want))
}

func TestAKeysFileThatCannotBeReadIsNeverOverwritten(t *testing.T) {
	for _, text := range []string{`{"format":1,"keys":[`, `{"format":2}`} {
		g := New(Options{Paths: scratchPaths(t), Events: events.NewJournal(io.Discard)}).NewPort(t.Context())
		testkit.WriteFile(t, keysFile.Path(g.keys.paths), text)
		_, err := g.CreateKey(client.OpenAIKeyRequest{Name: "app"})
		testkit.ErrorContains(t, err, keysFile.Path(g.keys.paths), "restore")
		testkit.Equal(t, "the file", testkit.ReadFile(t, keysFile.Path(g.keys.paths)), text)
	}
}

func TestBadBodiesAreRefusedBeforeTheQueue(t *testing.T) {
	withRig(t, echo, func(t *testing.T, r *rig) {
		for _, body := range []string{"", "[]", `{"model":"m"`, `{"model":"m"}x`} {
			r.call(chat, body).want(t, 400, "invalid_json")
		}
		for _, body := range []string{"{}", `{"model":7}`, `{"a":{"model":"m"}}`, `{"model":"` + strings.Repeat("m", maxModel+1) + `"}`} {
			r.call(chat, body).want(t, 400, `"param":"model"`)
		}
		r.call("POST /v1/images/edits", "junk", "Content-Type", "multipart/form-data; boundary=x").want(t, 400)

		for length, status := range map[int64]int{maxUpload + 1: 413, 100: 408} {
			request := r.request(t.Context(), chat, "")
			silent, writer := io.Pipe()
			request.Body, request.ContentLength = silent, length
			r.send(request).want(t, status)
			_ = writer.Close()
		}
		testkit.Equal(t, "wakes", r.wakes(), 0)
	})
}

func TestALargeFormIsSpooledAndCanBeReadTwice(t *testing.T) {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	file, _ := form.CreateFormFile("file", "talk.wav")
	_, _ = file.Write(bytes.Repeat([]byte("sound"), maxInMemory))
	_ = form.WriteField("model", "Whisper-Tiny")
	_ = form.Close()

	u := upload{dir: t.TempDir()}
	testkit.Check(t, u.receive(io.MultiReader(bytes.NewReader(body.Bytes())), -1, form.FormDataContentType()))
	testkit.Equal(t, "model", u.model, "Whisper-Tiny")
	testkit.Equal(t, "bytes in memory", cap(u.memory), 0)
	for range 2 {
		again, err := io.ReadAll(u.reader())
		testkit.Check(t, err)
		testkit.Equal(t, "the body is whole", bytes.Equal(again, body.Bytes()), true)
	}
	u.close()
	left, _ := os.ReadDir(u.dir)
	testkit.Equal(t, "files left", len(left), 0)
}

func FuzzUpload(f *testing.F) {
	f.Add(`{"stream":true,"model":"m","a":{"stream":false}}`, false)
	f.Add(`{"stream":true,"model":"m","stream":"true"}`, false)
	f.Add("--x\r\nContent-Disposition: form-data; name=\"model\"\r\n\r\nm\r\n--x--\r\n", true)
	f.Add(` { } `, false)
	f.Add(`{"a":[{"model":1}], "model" : null ,"b":2}`, false)
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, body string, isForm bool) {
		u := upload{dir: dir}
		defer u.close()
		if err := u.receive(strings.NewReader(body), -1, map[bool]string{true: "multipart/form-data; boundary=x"}[isForm]); err != nil {
			testkit.Equal(t, "status", fault.Status(err), 400)
			return
		}
		var fields map[string]json.RawMessage
		var model string
		if !isForm && utf8.ValidString(body) && json.Unmarshal([]byte(body), &fields) == nil {
			if fields["model"] != nil {
				testkit.Check(t, json.Unmarshal(fields["model"], &model))
			}
			testkit.Equal(t, "model", u.model, model)
			testkit.Equal(t, "stream", u.stream, string(fields["stream"]) == "true")
			testkit.Check(t, u.set("model", `"other"`))
			var changed map[string]json.RawMessage
			testkit.Check(t, json.Unmarshal(u.memory, &changed))
			fields["model"] = json.RawMessage(`"other"`)
			testkit.Equal(t, "the body with another model", string(jsonLine(changed)), string(jsonLine(fields)))
		}
	})
}
