package main

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/loopback"
)

type inference struct {
	Model         string          `json:"model"`
	Messages      json.RawMessage `json:"messages"`
	Input         json.RawMessage `json:"input"`
	MaxTokens     int             `json:"max_tokens"`
	Stream        bool            `json:"stream"`
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
}

// infer loads the request's model and keeps it busy while answer runs.
func (s *server) infer(c call, answer func(inference, *model)) {
	var request inference
	if !c.decode(&request) {
		return
	}
	if request.Model == "" {
		c.reply(http.StatusBadRequest, object{"error": object{"message": "Invalid request: No model specified in request", "type": "invalid_request"}})
		return
	}
	m := s.acquire(c, request.Model, 0)
	if m == nil {
		return
	}
	defer s.adjust(&m.requests, -1)
	defer s.finished.Add(1)
	if !request.Stream {
		s.plainRequests.Add(1)
		defer s.plainRequests.Add(-1)
	}
	if m.real {
		forward(c, request, m)
	} else {
		answer(request, m)
	}
}

func forward(c call, request inference, m *model) {
	ctx := context.Background() // only a stream stops when its caller leaves
	if request.Stream {
		ctx = c.request.Context()
	}
	forwarded, _ := http.NewRequestWithContext(ctx, http.MethodPost, m.url+"/v1"+strings.TrimPrefix(c.request.URL.Path, "/api"), bytes.NewReader(c.body))
	forwarded.Close = true // llama-server closes the connection after a stream, unannounced
	response, err := loopback.Client.Do(forwarded)
	if err != nil {
		c.refuse(http.StatusInternalServerError, err.Error())
		return
	}
	defer response.Body.Close()
	c.Header().Set("Content-Type", response.Header.Get("Content-Type"))
	c.WriteHeader(response.StatusCode)
	for buffer := make([]byte, 32<<10); err == nil; {
		var size int
		size, err = response.Body.Read(buffer)
		c.send(string(buffer[:size]))
	}
	if err != io.EOF && request.Stream { //nolint:errorlint // Read returns it bare
		c.event("", childDied())
	}
}

func (s *server) chat(c call) {
	s.infer(c, func(request inference, m *model) {
		behaviour := s.behaviour()
		if times := int64(behaviour.FaultTimes); s.chats.Add(1) > times && times > 0 {
			behaviour.Fault = ""
		}
		g := generation{server: s, call: c, inference: request, model: m, tokens: behaviour.Reply, finish: "stop"}
		if request.MaxTokens > 0 && request.MaxTokens < len(g.tokens) {
			g.tokens, g.finish = g.tokens[:request.MaxTokens], "length"
		}
		g.think(behaviour)
		taken, leave := g.takeSeat()
		defer leave()
		g.seat = taken
		g.record(script.Seated, m.ID)
		switch {
		case g.refused(behaviour.Fault):
		case !request.Stream:
			g.plain()
		case g.stream(behaviour.Fault == script.ChildDies):
			s.record(script.Answered, m.ID)
		default:
			s.record(script.Abandoned, m.ID)
		}
	})
}

type generation struct {
	*server
	call
	inference
	model     *model
	tokens    []string
	reasoning []string
	finish    string
	seat      *seat
}

func backendError(status int, kind, message string) object {
	inner := object{"code": status, "message": message, "type": kind}
	return object{"error": object{
		"code": status, "status_code": status, "message": message, "type": kind,
		"details": object{"backend": "llama-server", "response": object{"error": inner}},
	}}
}

func childDied() object {
	return object{"error": object{
		"type": "backend_error", "details": object{"backend": "llama-server", "code": "backend_watchdog_reset", "retryable": true},
		"message": "llama-server was unresponsive and has been reset by the backend watchdog. The model will be reloaded automatically on retry.",
	}}
}

const tooLong = "request (5023 tokens) exceeds the available context size (4096 tokens), try increasing it"

func (g generation) refused(fault script.Fault) bool {
	notLoaded := object{"error": object{"message": "No model loaded: " + g.Model, "type": "model_not_loaded"}}
	switch {
	case fault == script.Crash:
		os.Exit(2)
	case kind(g.model.Model) != "llm":
		g.reply(http.StatusBadRequest, object{"error": object{
			"message": "This model does not support chat completion. Only LLM models support this endpoint.", "type": "invalid_request_error",
		}})
	case g.Messages == nil:
		g.reply(http.StatusBadRequest, backendError(http.StatusBadRequest, "invalid_request_error", "'messages' is required"))
	case fault == script.SwapRace && g.Stream:
		g.event("", notLoaded)
	case fault == script.SwapRace:
		g.reply(http.StatusNotFound, notLoaded)
	case fault == script.Overflow && g.Stream:
		g.event("", object{"error": object{
			"code": 400, "status_code": 400, "message": tooLong, "n_ctx": 4096, "n_prompt_tokens": 5023, "type": "exceed_context_size_error",
		}})
	case fault == script.Overflow:
		failure := backendError(http.StatusBadRequest, "invalid_request_error", tooLong)
		failure["error"].(object)["code"] = "context_length_exceeded"
		g.reply(http.StatusBadRequest, failure)
	default:
		return false
	}
	return true
}

func (g generation) usage() object {
	return object{"prompt_tokens": 25, "completion_tokens": len(g.tokens), "total_tokens": 25 + len(g.tokens)}
}

// plain runs to its end even if the caller has left.
func (g generation) plain() {
	g.hold(nil, script.Prompt)
	g.hold(nil, script.Answer)
	if g.overflowed() {
		return
	}
	g.record(script.Answered, g.model.ID)
	g.reply(http.StatusOK, object{
		"id": "chatcmpl-standin", "object": "chat.completion", "created": time.Now().Unix(), "model": g.Model, "usage": g.usage(),
		"choices": []object{{"index": 0, "finish_reason": g.finish, "message": g.message()}},
	})
}

func (g generation) stream(childDies bool) (complete bool) {
	if !g.pingWhile(script.Prompt) || g.overflowed() {
		return false
	}
	g.adjust(&g.model.streams, 1)
	defer g.adjust(&g.model.streams, -1)
	g.delta(object{"role": "assistant", "content": nil}, nil)
	g.streamReasoning()
	for i, token := range g.tokens {
		g.delta(object{"content": token}, nil)
		if childDies {
			g.model.kill()
		}
		if i == 0 && (!g.pingWhile(script.Answer) || g.overflowed()) {
			return false
		}
	}
	g.delta(object{}, g.finish)
	if g.StreamOptions.IncludeUsage {
		g.chunk(object{"choices": []object{}, "usage": g.usage()})
	}
	g.sendLast("data: [DONE]\n\n")
	return true
}

// pingWhile fills the silence of a held step. It reports false if the caller left or the model died.
func (g generation) pingWhile(step script.Step) bool {
	interval := 100 * time.Millisecond
	if g.behaviour().RealPauses {
		interval = time.Second
	}
	for pinged := time.Now(); g.held(step) && !g.model.dead(); time.Sleep(poll) {
		if g.request.Context().Err() != nil {
			return false
		}
		if time.Since(pinged) >= interval {
			g.send(": ping\n\n")
			pinged = time.Now()
		}
	}
	if g.model.dead() {
		g.event("", childDied())
	}
	return !g.model.dead()
}

func (g generation) delta(delta object, finish any) {
	g.chunk(object{"choices": []object{{"index": 0, "finish_reason": finish, "delta": delta}}})
}

func (g generation) chunk(chunk object) {
	chunk["id"], chunk["object"] = "chatcmpl-standin", "chat.completion.chunk"
	chunk["created"], chunk["model"] = time.Now().Unix(), g.model.ID+".gguf"
	g.event("", chunk)
}

func (s *server) embeddings(c call) {
	s.infer(c, func(request inference, m *model) {
		if kind(m.Model) != "embedding" {
			c.reply(http.StatusNotImplemented, backendError(http.StatusNotImplemented, "not_supported_error",
				"This server does not support embeddings. Start it with `--embeddings`"))
			return
		}
		var inputs []json.RawMessage
		if json.Unmarshal(request.Input, &inputs) != nil {
			inputs = []json.RawMessage{request.Input}
		}
		var vectors []object
		for i, input := range inputs {
			vectors = append(vectors, object{"index": i, "object": "embedding", "embedding": []float64{0.5, -0.25, 1 / float64(1+len(input))}})
		}
		c.reply(http.StatusOK, object{"object": "list", "model": request.Model, "data": vectors, "usage": object{"prompt_tokens": 11, "total_tokens": 11}})
	})
}
