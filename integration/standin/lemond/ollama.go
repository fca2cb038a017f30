package main

import (
	"encoding/json"
	"maps"
	"net/http"
	"strings"

	"gaiad/integration/standin/lemond/script"
)

type ollamaRequest struct {
	Model     string            `json:"model"`
	Messages  []json.RawMessage `json:"messages"`
	Prompt    string            `json:"prompt"`
	Stream    *bool             `json:"stream"`
	KeepAlive *float64          `json:"keep_alive"`
	Tools     []struct {
		Function struct{ Name string }
	} `json:"tools"`
}

// ollamaAnswer is one answer on /api/chat or /api/generate.
type ollamaAnswer struct {
	*server
	call
	ollamaRequest
}

func (s *server) ollamaModel(c call) (request ollamaRequest, known bool) {
	if !c.decode(&request) {
		return request, false
	}
	request.Model = strings.TrimSuffix(request.Model, ":latest")
	_, known = s.find(request.Model)
	if !known {
		c.refuse(http.StatusNotFound, "model '"+request.Model+"' not found, try pulling it first")
	}
	return request, known
}

func (s *server) ollamaGenerate(c call) {
	request, known := s.ollamaModel(c)
	if !known {
		return
	}
	a := ollamaAnswer{s, c, request}
	if len(a.Messages) == 0 && a.Prompt == "" && a.KeepAlive != nil && *a.KeepAlive == 0 {
		s.unloadAll() // at once, whoever is using it
		c.reply(http.StatusOK, a.chunk("", object{"done": true, "done_reason": "unload"}))
		return
	}
	m := s.acquire(c, a.Model, 0)
	if m == nil {
		return
	}
	defer s.adjust(&m.requests, -1)
	defer s.finished.Add(1)
	behaviour, streams := s.behaviour(), a.Stream == nil || *a.Stream
	switch overflow := behaviour.Fault == script.Overflow; {
	case streams && len(a.Tools) == 0 && overflow: // the error's words are lost
		a.line(object{"created_at": ollamaTime, "done": false, "model": a.Model})
		a.line(a.chunk("", ollamaFigures(0)))
	case overflow:
		c.refuse(http.StatusInternalServerError, tooLong)
	case streams && len(a.Tools) == 0:
		a.stream(behaviour.Reply)
	default:
		a.whole(behaviour.Reply, streams)
	}
}

const ollamaTime = "2024-01-01T00:00:00Z"

func ollamaFigures(tokens int) object {
	return object{"done": true, "done_reason": "stop", "eval_count": tokens, "eval_duration": tokens * 1e7, "prompt_eval_count": min(tokens, 1), "total_duration": 0}
}

func (a ollamaAnswer) chunk(text string, more object) object {
	chunk := object{"created_at": ollamaTime, "model": a.Model, "done": false, "message": object{"role": "assistant", "content": text}}
	if a.request.URL.Path == "/api/generate" {
		delete(chunk, "message")
		chunk["response"] = text
	}
	maps.Copy(chunk, more)
	return chunk
}

func (a ollamaAnswer) line(chunk object) {
	encoded, _ := json.Marshal(chunk)
	a.Header().Set("Content-Type", "application/x-ndjson")
	a.send(string(encoded) + "\n")
}

func (a ollamaAnswer) stream(tokens []string) {
	for _, token := range tokens {
		a.line(a.chunk(token, nil))
		if !a.hold(a.gone(), script.Answer) {
			return
		}
	}
	a.line(a.chunk("", object{"done": true, "done_reason": "stop"}))
	a.line(a.chunk("", ollamaFigures(0)))
}

// whole also serves a stream with tools, which is a plain answer in two lines. It calls the first tool, if there is one.
func (a ollamaAnswer) whole(tokens []string, streams bool) {
	a.hold(nil, script.Answer)
	answer := a.chunk(strings.Join(tokens, ""), nil)
	if len(a.Tools) > 0 {
		called := object{"function": object{"name": a.Tools[0].Function.Name, "arguments": object{"city": "Paris"}}}
		answer["message"] = object{"role": "assistant", "content": "", "tool_calls": []object{called}}
	}
	if streams {
		a.line(answer)
		a.line(a.chunk("", ollamaFigures(len(tokens))))
		return
	}
	maps.Copy(answer, ollamaFigures(len(tokens)))
	a.reply(http.StatusOK, answer)
}

func (s *server) ollamaEmbed(c call) {
	request, known := s.ollamaModel(c)
	if !known {
		return
	}
	if m := s.acquire(c, request.Model, 0); m != nil {
		s.adjust(&m.requests, -1)
		c.reply(http.StatusOK, object{"model": request.Model, "embeddings": [][]float64{{0.5, -0.25, 0.125}}, "prompt_eval_count": 0})
	}
}

func ollamaEntry(m script.Model) object {
	return object{"name": m.ID + ":latest", "model": m.ID + ":latest", "size": 0, "details": object{"family": recipe(m), "format": "gguf"}}
}

func (s *server) ollamaTags(c call) {
	listed := []object{}
	for _, m := range s.catalogue() {
		if m.Downloaded {
			listed = append(listed, ollamaEntry(m))
		}
	}
	c.reply(http.StatusOK, object{"models": listed})
}

func (s *server) ollamaPs(c call) {
	listed := []object{}
	for _, m := range s.running() {
		listed = append(listed, ollamaEntry(m.Model))
	}
	c.reply(http.StatusOK, object{"models": listed})
}

func (s *server) ollamaShow(c call) {
	if _, known := s.ollamaModel(c); known {
		c.reply(http.StatusOK, object{"capabilities": []string{"completion"}, "parameters": "num_ctx -1", "template": ""})
	}
}

func (s *server) ollamaVersion(c call) { c.reply(http.StatusOK, object{"version": "0.16.1"}) }
