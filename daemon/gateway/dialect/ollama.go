package dialect

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// ollamaRequest is a request to Ollama's /api/chat or /api/generate.
type ollamaRequest struct {
	Model    string          `json:"model"`
	Messages []ollamaMessage `json:"messages"`
	Tools    jsontext.Value  `json:"tools"`

	Prompt string   `json:"prompt"`
	System string   `json:"system"`
	Suffix string   `json:"suffix"`
	Images []string `json:"images"`
	Raw    bool     `json:"raw"`

	Stream  *bool          `json:"stream"`
	Format  jsontext.Value `json:"format"`
	Think   jsontext.Value `json:"think"`
	Options Fields         `json:"options"`
	Other   Fields         `json:",inline"`
}

type ollamaMessage struct {
	Role       string       `json:"role"`
	Content    string       `json:"content"`
	Thinking   string       `json:"thinking,omitzero"`
	Images     []string     `json:"images,omitzero"`
	ToolCalls  []ollamaCall `json:"tool_calls,omitzero"`
	ToolName   string       `json:"tool_name,omitzero"`
	ToolCallID string       `json:"tool_call_id,omitzero"`
}

type ollamaCall struct {
	ID       string `json:"id,omitzero"`
	Function struct {
		Name      string         `json:"name"`
		Arguments jsontext.Value `json:"arguments"`
	} `json:"function"`
}

// ollamaOptions are those that shape an answer, with llama-server's names for them.
var ollamaOptions = map[string]string{
	"num_predict": "max_tokens", "temperature": "temperature", "top_k": "top_k", "top_p": "top_p", "min_p": "min_p", "typical_p": "typical_p",
	"seed": "seed", "stop": "stop", "repeat_penalty": "repeat_penalty", "repeat_last_n": "repeat_last_n",
	"presence_penalty": "presence_penalty", "frequency_penalty": "frequency_penalty",
	"mirostat": "mirostat", "mirostat_tau": "mirostat_tau", "mirostat_eta": "mirostat_eta",
}

// ollamaHints say how to load a model, which no one request may decide for all. The last two, Ollama itself ignores.
var ollamaHints = []string{
	"num_ctx", "num_keep", "num_batch", "num_gpu", "main_gpu", "num_thread",
	"numa", "low_vram", "f16_kv", "use_mmap", "use_mlock", "vocab_only",
	"penalize_newline", "tfs_z",
}

// FromOllama reads a request to Ollama's /api/chat, or with generate one to /api/generate.
// The request is nil for one with no question, which only asks for the model to be loaded or unloaded.
func FromOllama(body []byte, generate bool) (*Request, error) {
	var in ollamaRequest
	if err := decode(body, &in); err != nil {
		return nil, err
	}
	if (generate && in.Prompt == "") || (!generate && len(in.Messages) == 0) {
		return nil, nil
	}
	r := &Request{Model: in.Model, Options: Fields{}, Stream: *cmp.Or(in.Stream, new(true)), Translated: true}
	r.NewReply = func() Reply {
		return &blockReply{format: ollamaFormat{model: cmp.Or(r.AnsweredBy, in.Model), generate: generate, began: time.Now()}, streams: r.Stream}
	}
	if isSet(in.Tools) {
		r.Tools = in.Tools
	}
	switch {
	case in.Format.Kind() == '{':
		r.answerWith(in.Format)
	case string(in.Format) == `"json"`:
		r.answerWith(nil)
	case isSet(in.Format):
		return nil, unsupported("the format", string(in.Format))
	}
	if decode(in.Think, &r.effort) != nil && decode(in.Think, &r.think) != nil {
		r.think = nil
	}
	err := cmp.Or(r.take("the field", in.Other, nil, "keep_alive", "name"), r.take("the option", in.Options, ollamaOptions, ollamaHints...))
	if r.Options.Limit() == 0 { // Ollama's ways to say no limit, which other servers refuse
		delete(r.Options, "max_tokens")
	}
	return r, cmp.Or(err, in.addQuestion(r, generate))
}

func (in *ollamaRequest) addQuestion(r *Request, generate bool) error {
	if generate && (in.Raw || in.Suffix != "") {
		if in.System != "" || len(in.Images) > 0 {
			return invalid("a raw prompt, or one with a suffix, can have no system and no images")
		}
		r.Prompt = &in.Prompt
		if in.Suffix != "" {
			r.Options["suffix"] = encode(in.Suffix)
		}
		return nil
	}
	if generate {
		in.Messages = []ollamaMessage{{Role: user, Content: in.Prompt, Images: in.Images}}
	}
	if in.System != "" {
		in.Messages = slices.Insert(in.Messages, 0, ollamaMessage{Role: system, Content: in.System})
	}
	var c conversation
	var unanswered openCalls
	for i, m := range in.Messages {
		turn := m.translate(i)
		if m.Role != tool {
			unanswered = openCallsOf(turn.ToolCalls)
			c.add(turn)
			continue
		}
		c.addResult(unanswered.answer(callName{m.ToolCallID, m.ToolName}), turn.Content)
	}
	r.Messages = c.finish()
	return nil
}

// callName is what a result says of its call. Ollama needs neither part.
type callName struct{ id, tool string }

// openCalls lists the ids of a message's calls, in order, under each name that a result may give. An answered id is empty.
type openCalls map[callName][]*string

func openCallsOf(calls []ToolCall) openCalls {
	open := openCalls{}
	for _, call := range calls {
		for _, name := range []callName{{}, {id: call.ID}, {tool: call.Function.Name}, {call.ID, call.Function.Name}} {
			open[name] = append(open[name], &call.ID)
		}
	}
	return open
}

// answer returns the id of the first open call that a result fits, or else the result's own.
func (open openCalls) answer(name callName) (id string) {
	for id == "" && len(open[name]) > 0 {
		first := open[name][0]
		id, *first, open[name] = *first, "", open[name][1:]
	}
	return cmp.Or(id, name.id)
}

func (m ollamaMessage) translate(position int) Message {
	turn := Message{Role: m.Role, Reasoning: m.Thinking}
	for _, image := range m.Images {
		start, _ := base64.StdEncoding.DecodeString(image[:min(len(image), 64)]) // the server refuses what is no image
		turn.Content = append(turn.Content, imageContent("data:"+http.DetectContentType(start)+";base64,"+image)...)
	}
	if m.Content != "" {
		turn.Content = append(turn.Content, textContent(m.Content)...)
	}
	for i, call := range m.ToolCalls {
		id := cmp.Or(call.ID, fmt.Sprintf("c%04d%04d", position, i)) // the same at each turn, and nine characters for Mistral's templates
		turn.ToolCalls = append(turn.ToolCalls, callOf(id, call.Function.Name, string(call.Function.Arguments)))
	}
	return turn
}

// ollamaFormat writes an answer of Ollama's, in which a call comes whole.
type ollamaFormat struct {
	model    string
	generate bool
	began    time.Time
}

func (ollamaFormat) check(a *Answer) error   { return a.checkCalls() }
func (ollamaFormat) begin(*Answer) []byte    { return nil }
func (ollamaFormat) open(int, *block) []byte { return nil }

func (f ollamaFormat) line(said ollamaMessage, fields Fields) []byte {
	fields["model"], fields["created_at"] = encode(f.model), encode(time.Now().UTC())
	fields["done"] = encode(fields["done_reason"] != nil)
	said.Role = assistant
	if !f.generate {
		fields["message"] = encode(said)
		return append(encode(fields), '\n')
	}
	fields["response"] = encode(said.Content)
	if said.Thinking != "" {
		fields["thinking"] = encode(said.Thinking)
	}
	return append(encode(fields), '\n')
}

func (f ollamaFormat) piece(_ int, b *block, text string) []byte {
	switch b.kind {
	case reasoningBlock:
		return f.line(ollamaMessage{Thinking: text}, Fields{})
	case textBlock:
		return f.line(ollamaMessage{Content: text}, Fields{})
	}
	return nil
}

func (f ollamaFormat) shut(_ int, b *block) []byte {
	if calls := ollamaCalls(b); calls != nil {
		return f.line(ollamaMessage{ToolCalls: calls}, Fields{})
	}
	return nil
}

// ollamaCalls leaves out a call that was cut short.
func ollamaCalls(blocks ...*block) (calls []ollamaCall) {
	for _, b := range blocks {
		if arguments, whole := b.arguments(); b.kind == callBlock && whole {
			call := ollamaCall{ID: b.id}
			call.Function.Name, call.Function.Arguments = b.name, arguments
			calls = append(calls, call)
		}
	}
	return calls
}

func (f ollamaFormat) ending(a *Answer) Fields {
	reason := "stop"
	if a.cut() {
		reason = finishLength
	}
	return Fields{
		"done_reason": encode(reason), "total_duration": encode(time.Since(f.began).Nanoseconds()),
		"prompt_eval_count": encode(a.usage.Prompt), "prompt_eval_duration": encode(int64(a.timings.PromptMS * 1e6)),
		"eval_count": encode(a.usage.Completion), "eval_duration": encode(int64(a.timings.PredictedMS * 1e6)),
	}
}

func (f ollamaFormat) end(a *Answer) []byte { return f.line(ollamaMessage{}, f.ending(a)) }

func (f ollamaFormat) whole(a *Answer) []byte {
	message := ollamaMessage{Content: a.textOf(textBlock), Thinking: a.textOf(reasoningBlock), ToolCalls: ollamaCalls(a.blocks...)}
	return f.line(message, f.ending(a))
}

// OllamaDone answers a request with no question. reason is load or unload.
func OllamaDone(model, reason string, generate bool) []byte {
	return ollamaFormat{model: model, generate: generate}.line(ollamaMessage{}, Fields{"done_reason": encode(reason)})
}
