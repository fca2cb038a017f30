package gateway

// This file holds what sharing needs to know of OpenAI's own format: how much a request can
// generate, and how the stream of a chat completion adds up to its plain reply.

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"

	"gaiad/broker"
	"gaiad/daemon/models"
	"gaiad/internal/fault"
	"gaiad/internal/sse"
)

const (
	chatPath     = apiPrefix + "/chat/completions"
	maxAssembled = 64 << 20 // of the stream
	maxTokens    = 1 << 24
)

// fields is a JSON object whose values are kept as they are.
type fields map[string]json.RawMessage

// fieldsOf is nil for a body that is too large to be held in memory. Such a request is sent as it came.
func fieldsOf(u *upload) (f fields) {
	if json.Unmarshal(u.memory, &f) != nil {
		return nil
	}
	return f
}

func (f fields) isSet(name string) bool {
	return !slices.Contains([]string{"", "null", "false", "0"}, string(f[name]))
}

func (f fields) number(name string) int {
	number, _ := strconv.Atoi(string(f[name])) // anything else counts as absent
	return number
}

// answerTokens takes the largest limit that is named, since servers differ in which they obey.
func (f fields) answerTokens() int {
	var options fields // Ollama's
	if json.Unmarshal(f["options"], &options) == nil && options.number("num_predict") > 0 {
		return min(options.number("num_predict"), maxTokens)
	}
	limit := 0
	for _, name := range []string{"max_tokens", "max_completion_tokens", "max_output_tokens", "n_predict"} {
		if f.number(name) < 0 {
			return broker.NoLimit
		}
		limit = max(limit, f.number(name))
	}
	return cmp.Or(min(limit, maxTokens), broker.NoLimit)
}

func (f fields) severalAnswers() bool { return f.number("n") > 1 || f.number("n_cmpl") > 1 }

// assemblable reports whether a stream would hold all of the plain reply to this chat request.
func (f fields) assemblable() bool {
	changeTheReply := []string{
		"logprobs", "top_logprobs", "n_probs", "audio", "modalities", "functions",
		"stream", "stream_options", "verbose", "response_fields", "return_tokens", "return_progress",
	}
	return f != nil && !f.severalAnswers() && !slices.ContainsFunc(changeTheReply, f.isSet)
}

// rewritten is the body to send in place of the caller's, or nil.
func (f fields) rewritten(asStream bool, seat int) []byte {
	pin := seat > 0 && f["id_slot"] == nil
	if f == nil || (!asStream && !pin) {
		return nil
	}
	changed := maps.Clone(f)
	if asStream {
		changed["stream"], changed["stream_options"] = json.RawMessage("true"), json.RawMessage(`{"include_usage":true}`)
	}
	if pin {
		changed["id_slot"] = json.RawMessage(strconv.Itoa(seat))
	}
	body, _ := json.Marshal(changed) // its values have been parsed once
	return body
}

// text is a string that grows by appending.
type text []byte

func (t text) MarshalText() ([]byte, error) { return t, nil }

func (t *text) UnmarshalText(piece []byte) error {
	*t = slices.Clone(piece)
	return nil
}

type chatMessage struct {
	Role      string     `json:"role"`
	Content   text       `json:"content"`
	Reasoning text       `json:"reasoning_content,omitempty"`
	ToolCalls []toolCall `json:"tool_calls,omitempty"`
}

type toolCall struct {
	Index    int    `json:"index,omitempty"` // only in a delta
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      text `json:"name"`
		Arguments text `json:"arguments"`
	} `json:"function"`
}

type chatChoice struct {
	Index        int         `json:"index"`
	FinishReason string      `json:"finish_reason"`
	Message      chatMessage `json:"message"`
}

var errBadChunk = errors.New("a chunk is not in OpenAI's format")

func (c *chatChoice) add(choices json.RawMessage) error {
	var chunk []struct {
		FinishReason string      `json:"finish_reason"`
		Delta        chatMessage `json:"delta"`
	}
	if json.Unmarshal(choices, &chunk) != nil || len(chunk) > 1 {
		return errBadChunk
	}
	if len(chunk) == 0 {
		return nil
	}
	c.FinishReason = cmp.Or(chunk[0].FinishReason, c.FinishReason)
	return c.Message.add(chunk[0].Delta)
}

func (m *chatMessage) add(delta chatMessage) error {
	m.Role = cmp.Or(m.Role, delta.Role)
	m.Content = append(m.Content, delta.Content...)
	m.Reasoning = append(m.Reasoning, delta.Reasoning...)
	for _, piece := range delta.ToolCalls {
		if piece.Index < 0 || piece.Index > len(m.ToolCalls) {
			return errBadChunk
		}
		if piece.Index == len(m.ToolCalls) {
			m.ToolCalls = append(m.ToolCalls, toolCall{})
		}
		call := &m.ToolCalls[piece.Index]
		call.ID, call.Type = cmp.Or(piece.ID, call.ID), cmp.Or(piece.Type, call.Type)
		call.Function.Name = append(call.Function.Name, piece.Function.Name...)
		call.Function.Arguments = append(call.Function.Arguments, piece.Function.Arguments...)
	}
	return nil
}

// assemble reads a chat stream to its end, and returns the plain reply that the server would have given.
// model replaces the stream's own unless it is nil: Lemonade's plain replies repeat the request's.
func assemble(s *models.Server, stream io.Reader, model json.RawMessage) ([]byte, error) {
	reply, choice, size := fields{}, chatChoice{}, 0
	for event, err := range sse.Read(stream) {
		if err != nil {
			return nil, gone(s, "broke off its answer", err)
		}
		if string(event.Data) == "[DONE]" {
			break
		}
		if said := s.ErrorIn(event.Data); said != nil {
			return nil, translate(said, event.Data, 0, 0)
		}
		size += len(event.Data)
		if size > maxAssembled {
			return nil, fault.New(http.StatusBadGateway, "the answer's stream is over the limit of %d MiB", maxAssembled>>20).Fix("set max_tokens")
		}
		// Each chunk repeats the reply's other fields, and the last adds usage and timings.
		if err := cmp.Or(json.Unmarshal(event.Data, &reply), choice.add(reply["choices"])); err != nil {
			return nil, fault.New(http.StatusBadGateway, "cannot read the model server's answer: %w", err)
		}
		delete(reply, "choices")
	}
	if choice.FinishReason == "" {
		return nil, gone(s, "broke off its answer", io.ErrUnexpectedEOF)
	}
	reply["object"] = json.RawMessage(`"chat.completion"`)
	reply["choices"], _ = json.Marshal([]chatChoice{choice})
	if model != nil {
		reply["model"] = model
	}
	return json.Marshal(reply)
}
