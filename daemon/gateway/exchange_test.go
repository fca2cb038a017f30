package gateway

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"gaiad/client"
	"gaiad/daemon/models"
	"gaiad/internal/sse"
	"gaiad/internal/testkit"
)

func replay(t *testing.T, status int, name string) http.HandlerFunc {
	recorded := testkit.ReadFile(t, filepath.Join("testdata", name))
	return func(w http.ResponseWriter, _ *http.Request) {
		if strings.HasSuffix(name, ".sse") {
			emit(w, recorded)
			return
		}
		if strings.HasSuffix(name, ".ndjson") {
			w.Header().Set("Content-Type", jsonLines)
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, recorded)
	}
}

func TestLemonadesErrorsGetOpenAIsShapeAndStatus(t *testing.T) {
	for _, c := range []struct {
		file         string
		from, to     int
		fields, says string
		asked        int64
	}{
		{"chat-overflow.json", 400, 400, `"invalid_request_error","param":null,"code":"context_length_exceeded"`, "5023 tokens", 1},
		{"chat-overflow-stream.sse", 200, 400, `"invalid_request_error","param":null,"code":"context_length_exceeded"`, "5023 tokens", 1},
		{"chat-no-messages.json", 400, 400, `"invalid_request_error","param":null,"code":null`, "is required", 1},
		{"chat-unknown-model.json", 404, 404, `"invalid_request_error","param":"model","code":"model_not_found"`, "nope", 1},
		{"chat-slots-pinned.json", 409, 409, `"invalid_request_error","param":"model","code":"slots_pinned_error"`, "pinned", 1},
		{"load-bad-json.json", 400, 400, `"invalid_request_error","param":null,"code":null`, "JSON", 1},
		{"embeddings-on-llm.json", 501, 400, `"invalid_request_error","param":null,"code":null`, "embeddings", 1},
		{"chat-invalid-utf8.json", 500, 500, `"server_error","param":null,"code":null`, "", 1},
		{"404-route.json", 302, 502, `"server_error","param":null,"code":null`, "", 1},
		{"chat-swap-race.json", 404, 503, `"server_error","param":null,"code":"model_not_loaded"`, "tiny-b", 2},
		{"chat-swap-race-stream.sse", 200, 503, `"server_error","param":null,"code":"model_not_loaded"`, "tiny-b", 2},
		{"401-api.json", 401, 502, `"server_error","param":null,"code":"model_server_refused_key"`, "LEMONADE_API_KEY", 2},
	} {
		t.Run(c.file, func(t *testing.T) {
			withRig(t, replay(t, c.from, c.file), func(t *testing.T, r *rig) {
				got := r.call(chat, streamBody).want(t, c.to, `{"error":{"message":"`, `"type":`+c.fields, c.says)
				testkit.Equal(t, "type", got.header.Get("Content-Type"), jsonType)
				testkit.Equal(t, "requests to the server", r.asked.Load(), c.asked)
				testkit.Equal(t, "held", r.held(), false)
			})
		})
	}
}

func TestAStreamPassesUnchanged(t *testing.T) {
	withRig(t, replay(t, 200, "chat-tool-stream.sse"), func(t *testing.T, r *rig) {
		testkit.Equal(t, "body", r.call(chat, streamBody).want(t, 200).body, testkit.ReadFile(t, "testdata/chat-tool-stream.sse"))
	})
}

func TestOnlyAStreamGetsKeepalivesInTheQueueAndDuringALoad(t *testing.T) {
	withRig(t, func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(20 * time.Second)
		emit(w, token)
		time.Sleep(20 * time.Second)
	}, func(t *testing.T, r *rig) {
		r.hold()
		stream, plain := r.begin(t.Context(), streamBody), r.begin(t.Context(), plainBody)
		time.Sleep(10*time.Minute + time.Second) // far past the limits on a caller's reads and writes
		r.free()
		testkit.Equal(t, "the stream", (<-stream).want(t, 200).body, strings.Repeat(sse.Keepalive, 124)+token)
		testkit.Equal(t, "the plain answer", (<-plain).want(t, 200).body, token)
	})
}

func TestAnErrorAfterAKeepaliveIsAnEvent(t *testing.T) {
	withRig(t, replay(t, 404, "chat-unknown-model.json"), func(t *testing.T, r *rig) {
		r.hold()
		stream := r.begin(t.Context(), streamBody)
		time.Sleep(keepaliveEvery + time.Second)
		r.free()
		(<-stream).want(t, 200, sse.Keepalive+`data: {"error":{"message":"Model`, `"code":"model_not_found"}}`+"\n\n")
	})
}

func TestTheSlotOutlastsACallerOnlyWhileTheServerWorks(t *testing.T) {
	for name, body := range map[string]string{"a plain answer": plainBody, "the load before a stream": streamBody} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(w http.ResponseWriter, request *http.Request) {
				time.Sleep(time.Hour)
				emit(w, token)
				<-request.Context().Done()
			}, func(t *testing.T, r *rig) {
				ctx, leave := context.WithCancel(t.Context())
				r.begin(ctx, body)
				leave()
				time.Sleep(time.Hour - time.Second)
				testkit.Equal(t, "held while the server works", r.held(), true)
				time.Sleep(time.Second)
				testkit.Equal(t, "held afterwards", r.held(), false)
				testkit.Equal(t, "open requests", r.gateway.requests.Open(), 0)
			})
		})
	}
}

func TestNeitherEndCanKeepTheSlotByStalling(t *testing.T) {
	withRig(t, func(w http.ResponseWriter, request *http.Request) {
		for body, _ := io.ReadAll(request.Body); string(body) == streamBody && request.Context().Err() == nil; {
			emit(w, token)
		}
		<-request.Context().Done()
	}, func(t *testing.T, r *rig) {
		response, err := r.client.Do(r.request(t.Context(), chat, streamBody))
		testkit.Check(t, err)
		defer response.Body.Close()
		time.Sleep(callerPatience - time.Second)
		testkit.Equal(t, "held for a caller that has paused", r.held(), true)
		time.Sleep(time.Second)
		testkit.Equal(t, "held for one that reads nothing", r.held(), false)

		began := time.Now()
		r.call(chat, plainBody).want(t, 504, "did not finish")
		testkit.Equal(t, "the wait for a silent server", time.Since(began), AnswerLimit)
	})
}

func TestARequestIsSentOnceMoreUnlessItsAnswerHasBegun(t *testing.T) {
	for name, c := range map[string]struct {
		before   string // what the server sends before it dies
		deaths   int64
		asked    int64
		status   int
		contains string
	}{
		"gone once":       {"", 1, 2, 200, "[DONE]"},
		"gone for good":   {"", 9, 2, 502, codeGone},
		"between events":  {token, 1, 1, 200, token + `data: {"error":{"message":"the model server at`},
		"inside an event": {`data: {"cho`, 1, 1, 0, ""},
	} {
		t.Run(name, func(t *testing.T) {
			var tries atomic.Int64
			withRig(t, func(w http.ResponseWriter, _ *http.Request) {
				if tries.Add(1) > c.deaths {
					emit(w, token+"data: [DONE]\n\n")
					return
				}
				emit(w, c.before)
				panic(http.ErrAbortHandler)
			}, func(t *testing.T, r *rig) {
				if got := r.call(chat, streamBody); c.status == 0 {
					testkit.ErrorContains(t, got.err, "unexpected EOF")
				} else {
					got.want(t, c.status, c.contains)
				}
				testkit.Equal(t, "requests to the server", r.asked.Load(), c.asked)
				testkit.Equal(t, "searches for it", r.wakes(), c.asked)
				testkit.Equal(t, "held", r.held(), false)
			})
		})
	}
}

func TestTheServerIsLookedForOnlyWhenTheSettingsChange(t *testing.T) {
	withRig(t, echo, func(t *testing.T, r *rig) {
		for range 3 {
			r.call(chat, plainBody).want(t, 200)
			time.Sleep(time.Minute)
		}
		testkit.Equal(t, "searches", r.wakes(), 1)
		testkit.WriteFile(t, r.paths.Config, externalConfig+"\n")
		r.call(chat, plainBody).want(t, 200)
		testkit.Equal(t, "searches after the change", r.wakes(), 2)
	})
}

func TestCloudModelsAndTheListNeedNoSlot(t *testing.T) {
	const cloud = `{"id":"fireworks.accounts/x/kimi","recipe":"cloud"}`
	const list = `{"data":[` + cloud + `,{"id":"Qwen3.5-0.8B","recipe":"llamacpp"}]}`
	withRig(t, func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/api/v1/models" {
			_, _ = io.WriteString(w, list)
		}
	}, func(t *testing.T, r *rig) {
		r.listed.Store(list)
		r.hold()
		r.call(chat, `{"model":"fireworks.accounts/x/kimi"}`).want(t, 200)
		local, unknown := r.begin(t.Context(), `{"model":"Qwen3.5-0.8B"}`), r.begin(t.Context(), `{"model":"fireworks.other"}`)
		testkit.Equal(t, "answered without the slot", len(local)+len(unknown), 0)
		testkit.Equal(t, "lists fetched", r.lists.Load(), 1)

		r.call("GET /v1/models", "").want(t, 200, "Qwen3.5")
		testkit.Equal(t, "one model", r.call("GET /v1/models/fireworks.accounts/x/kimi", "").want(t, 200).body, cloud)
		r.call("GET /v1/models/Qwen3.5-0.8B/files", "").want(t, 404, "model_not_found")
		r.free()
		(<-local).want(t, 200)
		(<-unknown).want(t, 200)
	})
}

func TestAFullQueueRefusesOnlyThoseWhoFilledIt(t *testing.T) {
	withRig(t, echo, func(t *testing.T, r *rig) {
		r.hold()
		ctx, leave := context.WithCancel(t.Context())
		for range maxOpen {
			r.begin(ctx, plainBody, client.PriorityHeader, "background")
		}
		full := r.call(chat, streamBody, client.PriorityHeader, "background").want(t, 429, `"code":"rate_limit_exceeded"`)
		testkit.Equal(t, "Retry-After", full.header.Get("Retry-After"), "5")
		urgent := r.begin(t.Context(), plainBody)
		leave()
		synctest.Wait()
		testkit.Equal(t, "open requests", r.gateway.requests.Open(), 1)
		r.free()
		(<-urgent).want(t, 200)
		testkit.Equal(t, "requests to the server", r.asked.Load(), 1)
	})
}

func FuzzErrorReply(f *testing.F) {
	for _, seed := range []string{`{"error":"x"}`, `{"error":{"code":400,"message":"m"}}`, `{"error":{"status_code":99999,"param":1}}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, body string) {
		err := errorInEvent(&models.Server{}, []byte(body), true)
		if err == nil {
			return
		}
		got := httptest.NewRecorder()
		openAI.writeError(got, err)
		if got.Code < 400 || got.Code > 599 || got.Code == 401 || !json.Valid(got.Body.Bytes()) {
			t.Fatalf("status %d: %s", got.Code, got.Body)
		}
	})
}

func TestACallerThatLeavesBeforeItsServerIsKnownIsStillHungUpFor(t *testing.T) {
	withRig(t, func(_ http.ResponseWriter, request *http.Request) { <-request.Context().Done() }, func(t *testing.T, r *rig) {
		r.noLemonade.Store(true)
		ctx, leave := context.WithCancel(t.Context())
		r.begin(ctx, plainBody)
		testkit.Equal(t, "requests at the server", r.asked.Load(), 1)
		leave()
		time.Sleep(3 * time.Second)
		testkit.Equal(t, "the slot is held", r.held(), false)
	})
}
