package main

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
)

type messagesRequest struct {
	Model    string
	Stream   bool
	System   blocks
	Messages []struct {
		Role    string
		Content blocks
	}
	Tools []struct {
		Name, Description string
		Schema            object `json:"input_schema"`
	}
	Choice struct{ Type, Name string }              `json:"tool_choice"`
	Output struct{ Format struct{ Schema object } } `json:"output_config"`
}

// blocks are a message's content, which may also be sent as a string.
type blocks []block

type block struct {
	Type, Text, ID, Name string
	Input                json.RawMessage
	CallID               string `json:"tool_use_id"`
	Content              blocks
	Source               struct {
		Data      string
		MediaType string `json:"media_type"`
	}
}

func (b *blocks) UnmarshalJSON(encoded []byte) error { //nolint:unparam // it is a json.Unmarshaler
	var text string
	if json.Unmarshal(encoded, &text) == nil {
		*b = blocks{{Type: "text", Text: text}}
		return nil
	}
	_ = json.Unmarshal(encoded, (*[]block)(b)) // what has another shape is lost
	return nil
}

func (b blocks) text() string {
	var texts []string
	for _, each := range b {
		if each.Type == "text" {
			texts = append(texts, each.Text)
		}
	}
	return strings.Join(texts, "\n")
}

// asChat loses thinking, is_error, a result's images and every unknown block. It puts text before the results that it followed.
func (b blocks) asChat(role string) []object {
	var parts, calls, results []object
	message := object{"role": role, "content": b.text()}
	for _, each := range b {
		switch {
		case each.Type == "text":
			parts = append(parts, object{"type": "text", "text": each.Text})
		case each.Type == "image" && each.Source.Data != "":
			parts = append(parts, imagePart(each.Source.MediaType, each.Source.Data))
		case each.Type == "tool_use":
			calls = append(calls, toolCall(each.ID, each.Name, cmp.Or(string(each.Input), "{}")))
			message["tool_calls"] = calls
		case each.Type == "tool_result":
			results = append(results, object{"role": "tool", "tool_call_id": each.CallID, "content": each.Content.text()})
		}
	}
	if slices.ContainsFunc(parts, func(part object) bool { return part["type"] != "text" }) {
		message["content"] = parts
	}
	if role != "assistant" && len(parts) == 0 {
		return results
	}
	return append([]object{message}, results...)
}

// asChat loses every message with the role system.
func (r messagesRequest) asChat() object {
	messages := []object{}
	if text := r.System.text(); text != "" {
		messages = append(messages, object{"role": "system", "content": text})
	}
	for _, message := range r.Messages {
		if message.Role != "system" {
			messages = append(messages, message.Content.asChat(message.Role)...)
		}
	}
	chat := object{"model": r.Model, "messages": messages}
	var tools []object
	for _, tool := range r.Tools {
		function := object{"name": tool.Name, "description": tool.Description, "parameters": tool.Schema}
		tools = append(tools, object{"type": "function", "function": function})
		chat["tools"] = tools
	}
	carry(chat, object{"any": "required", "none": "none", "tool": object{"type": "function", "function": object{"name": r.Choice.Name}}},
		map[string]string{r.Choice.Type: "tool_choice"})
	if schema := r.Output.Format.Schema; schema != nil {
		chat["response_format"] = object{"type": "json_schema", "json_schema": object{"name": "response", "schema": schema}}
	}
	return chat
}

var messagesFields = map[string]string{
	"max_tokens": "max_tokens", "temperature": "temperature", "top_p": "top_p", "top_k": "top_k", "stop_sequences": "stop",
}

func messagesError(status int, message string) object {
	kinds := map[int]string{http.StatusBadRequest: "invalid_request_error", http.StatusNotFound: "not_found_error"}
	return object{"type": "error", "error": object{"type": cmp.Or(kinds[status], "api_error"), "message": message}}
}

// stopReason never tells of a stop sequence.
func stopReason(finish string) string {
	return cmp.Or(map[string]string{"length": "max_tokens", "tool_calls": "tool_use"}[finish], "end_turn")
}

func (s *server) messages(c call) {
	var request messagesRequest
	var fields object
	if !c.decode(&request) || !c.decode(&fields) {
		return
	}
	request.Model = untagged(request.Model)
	chat := request.asChat()
	carry(chat, fields, messagesFields)
	switch {
	case request.Model == "":
		c.reply(http.StatusBadRequest, messagesError(http.StatusBadRequest, "model is required"))
	case !s.loadFor(c, request.Model, 0):
		c.reply(http.StatusNotFound, messagesError(http.StatusNotFound, notPulled(request.Model)))
	case request.Stream:
		stream := messagesStream{call: c, model: request.Model}
		c.send("")
		s.streamInner(c, "/chat/completions", chat, stream.translate)
		stream.end()
	default:
		s.plainMessage(c, request.Model, chat)
	}
}

// messageOf has no thinking, whatever the model thought.
func messageOf(answer completion, model string, content []object) object {
	return object{
		"id": answer.ID, "type": "message", "role": "assistant", "model": model, "content": content, "stop_reason": nil, "stop_sequence": nil,
		"usage": object{"input_tokens": answer.Usage.Prompt, "output_tokens": answer.Usage.Answer},
	}
}

func (s *server) plainMessage(c call, model string, chat object) {
	answer, status := s.plainInner(c, "/chat/completions", chat)
	if answer.Error != nil {
		c.reply(status, messagesError(status, answer.Error.Message))
		return
	}
	var content []object
	reply := answer.choice().Message
	if reply.Content != "" || len(reply.Calls) == 0 {
		content = append(content, object{"type": "text", "text": reply.Content})
	}
	for _, called := range reply.Calls {
		input := argumentsOf(called.Function.Arguments)
		content = append(content, object{"type": "tool_use", "id": called.ID, "name": called.Function.Name, "input": input})
	}
	message := messageOf(answer, model, content)
	message["stop_reason"] = stopReason(answer.choice().Finish)
	c.reply(http.StatusOK, message)
}

// messagesStream numbers text 0 and calls from 1, even where there is no text. It closes no block until the end, and counts no tokens.
type messagesStream struct {
	call
	model, finish string
	begun, failed bool
	open          []int
}

func (m *messagesStream) emit(name string, data object) {
	data["type"] = name
	m.event(name, data)
}

func (m *messagesStream) begin(index int, content object) {
	if !slices.Contains(m.open, index) {
		m.open = append(m.open, index)
		m.emit("content_block_start", object{"index": index, "content_block": content})
	}
}

func (m *messagesStream) translate(chunk completion) {
	if chunk.Error != nil {
		m.failed = true
		m.emit("error", messagesError(chunk.Error.Status, chunk.Error.Message))
		return
	}
	if !m.begun {
		m.begun = true
		m.emit("message_start", object{"message": messageOf(chunk, m.model, []object{})})
	}
	delta := chunk.choice().Delta
	if delta.Content != "" {
		m.begin(0, object{"type": "text", "text": ""})
		m.emit("content_block_delta", object{"index": 0, "delta": object{"type": "text_delta", "text": delta.Content}})
	}
	for _, called := range delta.Calls {
		m.begin(called.Index+1, object{"type": "tool_use", "id": called.ID, "name": called.Function.Name, "input": object{}})
		if piece := called.Function.Arguments; piece != "" {
			m.emit("content_block_delta", object{"index": called.Index + 1, "delta": object{"type": "input_json_delta", "partial_json": piece}})
		}
	}
	m.finish = cmp.Or(chunk.choice().Finish, m.finish)
}

func (m *messagesStream) end() {
	if m.failed {
		return
	}
	if len(m.open) == 0 {
		m.begin(0, object{"type": "text", "text": ""})
	}
	for _, index := range m.open {
		m.emit("content_block_stop", object{"index": index})
	}
	m.emit("message_delta", object{
		"delta": object{"stop_reason": stopReason(m.finish), "stop_sequence": nil}, "usage": object{"input_tokens": 0, "output_tokens": 0},
	})
	m.emit("message_stop", object{})
}
