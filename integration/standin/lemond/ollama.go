package main

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"strconv"
	"strings"

	"gaiad/integration/standin/lemond/script"
)

// ollamaRequest has all that survives. A message's thinking, a schema in format, and generate's system and images are among what does not.
type ollamaRequest struct {
	Model, Name, Prompt string
	Messages            []ollamaMessage
	Input, Format       json.RawMessage
	Tools               []json.RawMessage
	Stream              *bool
	KeepAlive           json.RawMessage `json:"keep_alive"`
	Options             object
}

type ollamaMessage struct {
	Role, Content string
	Images        []string
	CallID        string `json:"tool_call_id"`
	Calls         []struct {
		ID       string
		Function struct {
			Name      string
			Arguments json.RawMessage
		}
	} `json:"tool_calls"`
}

func (m ollamaMessage) asChat() object {
	message := object{"role": cmp.Or(m.Role, "user"), "content": m.Content}
	parts := []object{{"type": "text", "text": m.Content}}
	for _, image := range m.Images {
		parts = append(parts, imagePart("image/png", image))
		message["content"] = parts
	}
	var calls []object
	for _, called := range m.Calls {
		calls = append(calls, toolCall(called.ID, called.Function.Name, string(called.Function.Arguments)))
		message["tool_calls"] = calls
	}
	if m.CallID != "" {
		message["tool_call_id"] = m.CallID
	}
	return message
}

// ollamaOptions has the real server's mistake: a penalty that multiplies is passed on as one that subtracts.
var ollamaOptions = map[string]string{
	"temperature": "temperature", "top_p": "top_p", "seed": "seed", "stop": "stop",
	"num_predict": "max_tokens", "repeat_penalty": "frequency_penalty",
}

// ollamaCall is a request on one of Ollama's routes.
type ollamaCall struct {
	*server
	call
	ollamaRequest
}

func (s *server) ollama(handle func(ollamaCall)) func(call) {
	return func(c call) {
		o := ollamaCall{server: s, call: c}
		if !c.decode(&o.ollamaRequest) {
			return
		}
		o.Model = untagged(cmp.Or(o.Model, o.Name))
		if o.Model == "" {
			c.refuse(http.StatusBadRequest, "model is required")
			return
		}
		handle(o)
	}
}

func notPulled(model string) string { return "model '" + model + "' not found, try pulling it first" }

// loaded gives the same answer for a model that fails to load as for an unknown one.
func (o ollamaCall) loaded() bool {
	contextSize, _ := o.Options["num_ctx"].(float64)
	loaded := o.loadFor(o.call, o.Model, int(contextSize))
	if !loaded {
		o.refuse(http.StatusNotFound, notPulled(o.Model))
	}
	return loaded
}

func (o ollamaCall) isChat() bool { return o.request.URL.Path == "/api/chat" }

// translated gives generate's prompt to the model bare, with no template, and even if it is empty.
func (o ollamaCall) translated() (route string, request object) {
	request = object{"model": o.Model}
	carry(request, o.Options, ollamaOptions)
	if !o.isChat() {
		request["prompt"] = o.Prompt
		return "/completions", request
	}
	messages := []object{}
	for _, message := range o.Messages {
		messages = append(messages, message.asChat())
	}
	request["messages"] = messages
	if o.Tools != nil {
		request["tools"] = o.Tools
	}
	if string(o.Format) == `"json"` {
		request["response_format"] = object{"type": "json_object"}
	}
	return "/chat/completions", request
}

func (o ollamaCall) generate() {
	streams := o.Stream == nil || *o.Stream
	switch {
	case len(o.Messages) == 0 && o.Prompt == "" && string(o.KeepAlive) == "0":
		o.unloadOne(o.Model)
		o.reply(http.StatusOK, o.chunk(said{}, "unload"))
	case !o.loaded():
		return
	case streams && len(o.Tools) == 0:
		o.stream()
	default:
		o.whole(streams)
	}
}

const ollamaTime = "2024-01-01T00:00:00Z"

// chunk is done if it has a reason.
func (o ollamaCall) chunk(reply said, reason string) object {
	chunk := object{"created_at": ollamaTime, "model": o.Model, "done": reason != ""}
	if reason != "" {
		chunk["done_reason"] = reason
	}
	if !o.isChat() {
		chunk["response"] = reply.Content
		return chunk
	}
	message := object{"role": "assistant", "content": reply.Content}
	if reply.Reasoning != "" {
		message["thinking"] = reply.Reasoning
	}
	var calls []object
	for _, called := range reply.Calls {
		function := object{"name": called.Function.Name, "arguments": argumentsOf(called.Function.Arguments)}
		calls = append(calls, object{"id": called.ID, "type": "function", "function": function})
		message["tool_calls"] = calls
	}
	chunk["message"] = message
	return chunk
}

// withFigures leaves the tokens that were cached out of a chat prompt's count.
func (o ollamaCall) withFigures(chunk object, answer completion) object {
	maps.Copy(chunk, object{
		"prompt_eval_count": answer.Usage.Prompt, "eval_count": answer.Usage.Answer,
		"prompt_eval_duration": 0, "eval_duration": 0, "load_duration": 0, "total_duration": 0,
	})
	if !o.isChat() {
		chunk["context"] = []int{}
	} else if answer.Usage.Prompt > 0 {
		chunk["prompt_eval_count"] = cmp.Or(answer.Timings.Read, answer.Usage.Prompt)
	}
	return chunk
}

func jsonLine(chunk object) string {
	encoded, _ := json.Marshal(chunk)
	return string(encoded) + "\n"
}

// stream is done twice, the second time always with stop. An error's words are lost.
func (o ollamaCall) stream() {
	o.Header().Set("Content-Type", "application/x-ndjson")
	o.send("")
	route, request := o.translated()
	var last completion
	o.streamInner(o.call, route, request, func(chunk completion) {
		last = chunk
		if chunk.Error != nil {
			o.send(jsonLine(object{"created_at": ollamaTime, "done": false, "model": o.Model}))
			return
		}
		piece := chunk.choice()
		piece.Delta.Content += piece.Text
		o.send(jsonLine(o.chunk(piece.Delta, piece.Finish)))
	})
	o.sendLast(jsonLine(o.withFigures(o.chunk(said{}, "stop"), last)))
}

// whole also serves a stream with tools, which is a plain answer in two lines.
func (o ollamaCall) whole(streams bool) {
	route, request := o.translated()
	answer, _ := o.plainInner(o.call, route, request)
	reply := answer.choice()
	switch {
	case answer.Error != nil:
		o.refuse(http.StatusInternalServerError, answer.Error.Message)
	case !o.isChat():
		o.reply(http.StatusOK, o.withFigures(o.chunk(said{Content: reply.Text}, "stop"), answer))
	case streams:
		o.Header().Set("Content-Type", "application/x-ndjson")
		o.sendLast(jsonLine(o.chunk(reply.Message, "")) + jsonLine(o.withFigures(o.chunk(said{}, reply.Finish), answer)))
	default:
		o.reply(http.StatusOK, o.withFigures(o.chunk(reply.Message, reply.Finish), answer))
	}
}

// vectors returns nil if it has answered with an error.
func (o ollamaCall) vectors(input any) (vectors [][]float64) {
	if !o.loaded() {
		return nil
	}
	answer, _ := o.plainInner(o.call, "/embeddings", object{"model": o.Model, "input": input})
	if answer.Error != nil {
		o.refuse(http.StatusInternalServerError, answer.Error.Message)
	}
	for _, each := range answer.Data {
		vectors = append(vectors, each.Embedding)
	}
	return vectors
}

func (o ollamaCall) embed() {
	if vectors := o.vectors(o.Input); vectors != nil {
		o.reply(http.StatusOK, object{"model": o.Model, "embeddings": vectors, "prompt_eval_count": 0, "load_duration": 0, "total_duration": 0})
	}
}

func (o ollamaCall) embedOne() {
	if vectors := o.vectors(o.Prompt); vectors != nil {
		o.reply(http.StatusOK, object{"model": o.Model, "embedding": vectors[0]})
	}
}

func ollamaDetails(m script.Model) object {
	return object{
		"family": recipe(m), "families": []string{recipe(m)}, "format": "gguf",
		"parameter_size": "", "parent_model": "", "quantization_level": "",
	}
}

func ollamaEntry(m script.Model) object {
	name := m.ID + ":latest"
	return object{"name": name, "model": name, "size": 0, "digest": "sha256:" + strings.Repeat("0", 64), "details": ollamaDetails(m)}
}

func (s *server) ollamaTags(c call) {
	listed := []object{}
	for _, m := range s.catalog() {
		if m.Downloaded {
			entry := ollamaEntry(m)
			entry["modified_at"], entry["size"] = ollamaTime, int64(m.Size*(1<<30))
			listed = append(listed, entry)
		}
	}
	c.reply(http.StatusOK, object{"models": listed})
}

func (s *server) ollamaPs(c call) {
	listed := []object{}
	for _, m := range s.running() {
		entry := ollamaEntry(m.Model)
		entry["expires_at"], entry["size_vram"] = "2099-01-01T00:00:00Z", 0
		listed = append(listed, entry)
	}
	c.reply(http.StatusOK, object{"models": listed})
}

func (o ollamaCall) show() {
	m, known := o.find(o.Model)
	if !known {
		o.refuse(http.StatusNotFound, "model '"+o.Model+"' not found")
		return
	}
	saved, _ := o.optionsOf(m.ID)["ctx_size"].(float64)
	size := cmp.Or(int(saved), -1)
	capability := map[string]string{"llm": "completion", "embedding": "embedding"}[kind(m)]
	o.reply(http.StatusOK, object{
		"capabilities": []string{capability}, "parameters": "num_ctx " + strconv.Itoa(size), "template": "", "details": ollamaDetails(m),
		"model_info": object{"general.architecture": recipe(m), recipe(m) + ".context_length": size},
	})
}

func (s *server) ollamaVersion(c call) { c.reply(http.StatusOK, object{"version": "0.16.1"}) }
