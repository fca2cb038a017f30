// Package dialect translates between the APIs that apps speak and the one form that every model server handles: OpenAI's chat.
//
// A From function reads a request of one API. It returns the chat Request, whose NewReply turns the server's chunks back
// into that API's answer. All of a request reaches the model, or is refused by name; only hints with no effect on the answer
// are ignored. The package does no I/O.
package dialect

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"gaiad/internal/fault"
	"gaiad/internal/plain"
)

// Fields is a JSON object whose values are kept as they are.
type Fields map[string]jsontext.Value

// Request is a chat request, or a completion of a bare prompt.
type Request struct {
	Model    string         `json:"model"`
	Messages []Message      `json:"messages,omitzero"`
	Prompt   *string        `json:"prompt,omitzero"` // in place of Messages
	Tools    jsontext.Value `json:"tools,omitzero"`
	Options  Fields         `json:",inline"`

	Stream     bool `json:"-"` // the caller wants one
	Translated bool `json:"-"` // the caller cannot read the server's own reply
	// AnsweredBy, if set, is the model that the reply names.
	AnsweredBy string `json:"-"`
	// NewReply begins an answer in the caller's dialect.
	NewReply func() Reply `json:"-"`

	think  *bool // nil leaves it to the model
	effort string
}

// Message is one turn of a conversation.
type Message struct {
	Role       string     `json:"role"`
	Content    Content    `json:"content"`
	Reasoning  string     `json:"reasoning_content,omitzero"`
	ToolCalls  []ToolCall `json:"tool_calls,omitzero"`
	ToolCallID string     `json:"tool_call_id,omitzero"`
	Other      Fields     `json:",inline"`
}

// The roles.
const (
	system    = "system"
	developer = "developer"
	user      = "user"
	assistant = "assistant"
	tool      = "tool"
)

// ToolCall is a model's wish to use a tool.
type ToolCall struct {
	ID       string   `json:"id,omitzero"`
	Type     string   `json:"type,omitzero"`
	Function Function `json:"function"`
	Other    Fields   `json:",inline"`
}

// Function is the name of a tool, and its arguments as JSON text.
type Function struct {
	Name      string `json:"name"`
	Arguments string `json:"arguments"`
}

func callOf(id, name, arguments string) ToolCall {
	return ToolCall{ID: id, Type: "function", Function: Function{name, cmp.Or(arguments, "{}")}}
}

// definition is a tool as the chat request lists it.
type definition struct {
	Type     string `json:"type"`
	Function struct {
		Name        string         `json:"name"`
		Description string         `json:"description,omitzero"`
		Parameters  jsontext.Value `json:"parameters"`
	} `json:"function"`
}

func define(name, description string, parameters jsontext.Value) definition {
	d := definition{Type: "function"}
	d.Function.Name, d.Function.Description, d.Function.Parameters = name, description, parameters
	if !isSet(parameters) {
		d.Function.Parameters = jsontext.Value(`{"type":"object","properties":{}}`)
	}
	return d
}

func (r *Request) offer(tools []definition) {
	if len(tools) > 0 {
		r.Tools = encode(tools)
	}
}

// lenient takes what encoding/json takes, and writes the same bytes for the same value.
var lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true), json.Deterministic(true))

func encode[T any](value T) jsontext.Value {
	encoded, _ := json.Marshal(value, lenient) // of plain fields, or of JSON that has been parsed
	return encoded
}

// decode names the field that has the wrong type.
func decode[T any](body []byte, into *T) error {
	err := json.Unmarshal(body, into, lenient)
	if err == nil {
		return nil
	}
	if wrong, ok := err.(*json.SemanticError); ok && wrong.JSONPointer != "" { //nolint:errorlint // the outermost has the whole path
		return invalid("%s has the wrong type", strings.ReplaceAll(plain.Cut(string(wrong.JSONPointer[1:]), 200), "/", "."))
	}
	return invalid("the request body is not the JSON object that this route takes")
}

func invalid(format string, args ...any) *fault.Error {
	return fault.New(http.StatusBadRequest, format, args...)
}

// unsupported refuses a part of a request that cannot reach the model.
func unsupported(what, name string) *fault.Error {
	return invalid("gaiad cannot pass %s %q on to the model", what, plain.Cut(name, 80)).Fix("leave it out")
}

func isSet(value jsontext.Value) bool {
	return !slices.Contains([]string{"", "null", "false", "0", `""`, "[]", "{}"}, string(value))
}

// take moves a dialect's other fields into the request: each that is named, under its new name, and none of the hints.
func (r *Request) take(what string, fields Fields, names map[string]string, hints ...string) error {
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		value := fields[name]
		switch renamed, known := names[name]; {
		case known && string(value) != "null":
			r.Options[renamed] = value
		case !known && isSet(value) && !slices.Contains(hints, name):
			return unsupported(what, name)
		}
	}
	return nil
}

// answerWith asks for JSON, which follows a schema if there is one.
func (r *Request) answerWith(schema jsontext.Value) {
	r.Options["response_format"] = jsontext.Value(`{"type":"json_object"}`)
	if isSet(schema) {
		r.Options["response_format"] = slices.Concat([]byte(`{"type":"json_schema","json_schema":{"name":"answer","schema":`),
			schema, []byte("}}"))
	}
}

func (r *Request) mustCall(name string) {
	r.Options["tool_choice"] = slices.Concat([]byte(`{"type":"function","function":{"name":`), encode(name), []byte("}}"))
}

var limitNames = []string{"max_tokens", "max_completion_tokens", "n_predict"}

// Limit is the most tokens that the answer may have, or 0 for no limit. It is the largest named, since servers differ in which they obey.
func (f Fields) Limit() (limit int) {
	for _, name := range limitNames {
		if f.number(name) < 0 {
			return 0
		}
		limit = max(limit, f.number(name))
	}
	return limit
}

func (f Fields) number(name string) int {
	number, _ := strconv.Atoi(string(f[name])) // anything else counts as absent
	return number
}

// SeveralAnswers reports whether the request asks for more than one.
func (f Fields) SeveralAnswers() bool { return f.number("n") > 1 || f.number("n_cmpl") > 1 }

// Sending is how a request is put to one server.
type Sending struct {
	Stream   bool // whatever the caller wants
	LlamaCpp bool // llama-server runs the model, and so can tell how far it has read
	Cloud    bool // a provider does, which refuses fields that it does not know
}

// Body is the request as the server gets it.
func (r *Request) Body(how Sending) []byte {
	sent := *r
	sent.Options = maps.Clone(r.Options)
	if how.Stream {
		sent.Options["stream"] = jsontext.Value("true")
	}
	if how.Stream && (r.Translated || !r.Stream) {
		sent.Options["stream_options"] = jsontext.Value(`{"include_usage":true}`)
	}
	if how.Stream && how.LlamaCpp {
		sent.Options["return_progress"] = jsontext.Value("true")
	}
	if how.LlamaCpp {
		sent.narrowToolChoice()
	}
	sent.addThinking(how.Cloud)
	return encode(sent)
}

func (r *Request) addThinking(cloud bool) {
	template := Fields{}
	if r.think != nil {
		template["enable_thinking"] = encode(*r.think)
	}
	if r.effort != "" {
		template["reasoning_effort"] = encode(r.effort)
	}
	switch {
	case cloud && r.effort != "":
		r.Options["reasoning_effort"] = encode(r.effort)
	case !cloud && len(template) > 0:
		r.Options["chat_template_kwargs"] = encode(template)
	}
}

// narrowToolChoice is for llama-server, which ignores the choice of one tool by name. It is offered only that one, and must use it.
func (r *Request) narrowToolChoice() {
	var choice definition
	var tools []definition
	if r.Options["tool_choice"].Kind() != '{' || decode(r.Options["tool_choice"], &choice) != nil || decode(r.Tools, &tools) != nil {
		return
	}
	if i := slices.IndexFunc(tools, func(d definition) bool { return d.Function.Name == choice.Function.Name }); i >= 0 {
		r.offer(tools[i : i+1])
		r.Options["tool_choice"] = encode("required")
	}
}

// Continued asks for the rest of an answer that began with text, of so many tokens.
// It is nil if only a new answer can follow the request's rules.
func (r *Request) Continued(text string, tokens int) *Request {
	shaped := slices.ContainsFunc([]string{"response_format", "json_schema", "grammar", "logprobs"}, func(name string) bool {
		return isSet(r.Options[name])
	})
	if shaped || string(r.Options["tool_choice"]) == `"required"` || r.Options["tool_choice"].Kind() == '{' {
		return nil
	}
	rest := *r
	rest.Options = maps.Clone(r.Options)
	for _, name := range limitNames {
		if limit := r.Options.number(name); limit > 0 {
			rest.Options[name] = encode(max(limit-tokens, 1))
		}
	}
	if r.Prompt != nil {
		rest.Prompt = new(*r.Prompt + text)
		return &rest
	}
	rest.Messages = slices.Clone(r.Messages)
	if last := len(rest.Messages) - 1; last >= 0 && rest.Messages[last].Role == assistant { // the caller began the answer itself
		text, rest.Messages = rest.Messages[last].Content.text()+text, rest.Messages[:last]
	}
	rest.Messages = append(rest.Messages, Message{Role: assistant, Content: textContent(text)})
	return &rest
}
