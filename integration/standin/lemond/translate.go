package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
)

// The server translates Anthropic's and Ollama's requests into OpenAI's, and the answers back. This is what the two share.

// completion is an answer in OpenAI's form, or one chunk of it.
type completion struct {
	ID    string
	Error *struct {
		Message string
		Status  int `json:"status_code"`
	}
	Choices []choice
	Data    []struct{ Embedding []float64 }
	Timings struct {
		Read int `json:"prompt_n"` // the tokens that were not in the cache
	}
	Usage struct {
		Prompt int `json:"prompt_tokens"`
		Answer int `json:"completion_tokens"`
	}
}

type choice struct {
	Text           string
	Message, Delta said
	Finish         string `json:"finish_reason"`
}

type said struct {
	Content   string
	Reasoning string `json:"reasoning_content"`
	Calls     []struct {
		Index    int
		ID       string
		Function struct{ Name, Arguments string }
	} `json:"tool_calls"`
}

func (a completion) choice() choice { return append(a.Choices, choice{})[0] }

// loadFor reports whether the model is loaded, or could be. A request that loads it sets its context size, for everyone.
func (s *server) loadFor(c call, name string, contextSize int) bool {
	if slices.ContainsFunc(s.running(), func(m *model) bool { return m.ID == shortName(name) }) {
		return true
	}
	m := s.acquire(call{httptest.NewRecorder(), c.request, nil}, name, contextSize)
	if m != nil {
		s.adjust(&m.requests, -1)
	}
	return m != nil
}

// inner serves a request of the server's own making.
func (s *server) inner(c call, w http.ResponseWriter, route string, request object) {
	body, _ := json.Marshal(request)
	r := c.request.Clone(c.request.Context())
	r.URL.Path = "/v1" + route
	s.routes()["POST "+r.URL.Path](call{w, r, body})
}

func (s *server) plainInner(c call, route string, request object) (answer completion, status int) {
	recorder := httptest.NewRecorder()
	s.inner(c, recorder, route, request)
	_ = json.Unmarshal(recorder.Body.Bytes(), &answer)
	return answer, recorder.Code
}

// streamInner drops the pings, so a translated stream is silent while a prompt is read.
func (s *server) streamInner(c call, route string, request object, each func(completion)) {
	request["stream"] = true
	s.inner(c, chunkWriter{httptest.NewRecorder(), each}, route, request)
}

// chunkWriter is written a whole event at a time.
type chunkWriter struct {
	http.ResponseWriter
	each func(completion)
}

func (w chunkWriter) Write(event []byte) (int, error) {
	var chunk completion
	if json.Unmarshal([]byte(strings.TrimPrefix(string(event), "data: ")), &chunk) == nil {
		w.each(chunk)
	}
	return len(event), nil
}

func (chunkWriter) Flush() {}

// carry copies the fields that survive, each under its name in OpenAI's form. All others are lost.
func carry(to, from object, names map[string]string) {
	for name, translated := range names {
		if value, set := from[name]; set {
			to[translated] = value
		}
	}
}

func toolCall(id, name, arguments string) object {
	return object{"id": id, "type": "function", "function": object{"name": name, "arguments": arguments}}
}

// argumentsOf gives an empty object for what is none.
func argumentsOf(text string) object {
	arguments := object{}
	_ = json.Unmarshal([]byte(text), &arguments)
	return arguments
}

func imagePart(mediaType, data string) object {
	return object{"type": "image_url", "image_url": object{"url": "data:" + mediaType + ";base64," + data}}
}
