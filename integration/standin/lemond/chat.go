package main

import (
	"encoding/json"
	"net/http"
	"os"
	"strings"
	"time"

	"gaiad/integration/standin/lemond/script"
)

type inference struct {
	Model         string                                     `json:"model"`
	Messages      json.RawMessage                            `json:"messages"`
	Prompt        json.RawMessage                            `json:"prompt"`
	Tools         []struct{ Function struct{ Name string } } `json:"tools"`
	Input         json.RawMessage                            `json:"input"`
	MaxTokens     int                                        `json:"max_tokens"`
	Stream        bool                                       `json:"stream"`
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
		c.reply(http.StatusBadRequest, object{"error": object{
			"message": "Invalid request: No model specified in request", "type": "invalid_request",
		}})
		return
	}
	request.Model = untagged(request.Model)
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
	switch {
	case kind(m.Model) != "llm" && c.request.Pattern == "/v1/chat/completions": // the translations do not check
		c.reply(http.StatusBadRequest, object{"error": object{
			"message": "This model does not support chat completion. Only LLM models support this endpoint.", "type": "invalid_request_error",
		}})
	case !m.real:
		answer(request, m)
	case request.Stream:
		s.forwardStream(c, m)
	default:
		forwardPlain(c, request.Model, m)
	}
}

func (s *server) responses(c call) {
	s.infer(c, func(inference, *model) {
		c.refuse(http.StatusNotImplemented, "the stand-in serves Responses only from a real llama-server")
	})
}

// chat also serves completions of a bare prompt.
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
		g.callTool()
		g.seat = g.takeSeat()
		defer g.leaveSeat()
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
	calls     []object
	finish    string
	seat      *seat
}

const contextExceeded = "exceed_context_size_error"

func backendError(status int, kind, message string) object {
	return wrapError(status, object{"code": status, "message": message, "type": kind})
}

// wrapError is how the server passes on llama-server's error.
func wrapError(status int, inner object) object {
	outer := object{
		"code": status, "status_code": status, "message": inner["message"], "type": inner["type"],
		"details": object{"backend": "llama-server", "response": object{"error": inner}},
	}
	if inner["type"] == contextExceeded {
		outer["code"], outer["type"] = "context_length_exceeded", "invalid_request_error"
	}
	return object{"error": outer}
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
	case g.Messages == nil && g.Prompt == nil:
		g.reply(http.StatusBadRequest, backendError(http.StatusBadRequest, "invalid_request_error", "'messages' is required"))
	case fault == script.SwapRace && g.Stream:
		g.event("", notLoaded)
	case fault == script.SwapRace:
		g.reply(http.StatusNotFound, notLoaded)
	case fault == script.Overflow && g.Stream:
		g.event("", object{"error": object{
			"code": 400, "status_code": 400, "message": tooLong, "n_ctx": 4096, "n_prompt_tokens": 5023, "type": contextExceeded,
		}})
	case fault == script.Overflow:
		g.reply(http.StatusBadRequest, backendError(http.StatusBadRequest, contextExceeded, tooLong))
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
		"choices": g.choices("message", g.message(), g.finish),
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
	if g.calls != nil {
		g.delta(object{"tool_calls": g.calls}, nil)
	}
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
	g.sendLast(doneEvent)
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
	g.chunk(object{"choices": g.choices("delta", delta, finish)})
}

// choices has what is said under this name, or for a bare prompt only its text.
func (g generation) choices(name string, said object, finish any) []object {
	if g.Messages == nil {
		text, _ := said["content"].(string)
		return []object{{"index": 0, "finish_reason": finish, "text": text}}
	}
	return []object{{"index": 0, "finish_reason": finish, name: said}}
}

// callTool answers with a call, if script.Tool is offered first and the conversation has no result yet.
func (g *generation) callTool() {
	if len(g.Tools) == 0 || g.Tools[0].Function.Name != script.Tool || strings.Contains(string(g.Messages), `"role":"tool"`) {
		return
	}
	called := toolCall("call_standin", script.Tool, script.ToolArguments)
	called["index"] = 0
	g.calls, g.tokens, g.finish = []object{called}, nil, "tool_calls"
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
		c.reply(http.StatusOK, object{
			"object": "list", "model": request.Model, "data": vectors, "usage": object{"prompt_tokens": 11, "total_tokens": 11},
		})
	})
}
