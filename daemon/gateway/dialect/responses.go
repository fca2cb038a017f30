package dialect

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// responsesRequest is a request of OpenAI's Responses API.
type responsesRequest struct {
	Model        string          `json:"model"`
	Instructions string          `json:"instructions"`
	Input        responseItems   `json:"input"`
	Stream       bool            `json:"stream"`
	Tools        []responsesTool `json:"tools"`
	ToolChoice   jsontext.Value  `json:"tool_choice"`
	Include      []string        `json:"include"`
	Reasoning    struct {
		Effort string `json:"effort"`
	} `json:"reasoning"`
	Text struct {
		Format outputFormat `json:"format"`
	} `json:"text"`
	Other Fields `json:",inline"`
}

type responsesTool struct {
	Type        string          `json:"type"`
	Name        string          `json:"name"`
	Namespace   string          `json:"namespace"` // in a choice of tool
	Description string          `json:"description"`
	Parameters  jsontext.Value  `json:"parameters"`
	Tools       []responsesTool `json:"tools"` // of a namespace
	Format      struct {
		Definition string `json:"definition"`
	} `json:"format"` // of a custom tool's input
}

type responseItems []responseItem

func (i *responseItems) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	return textOrList(decoder, (*[]responseItem)(i), func(text string) responseItem {
		return responseItem{Role: user, Content: responseParts{{Type: "input_text", Text: text}}}
	})
}

type responseItem struct {
	Type      string        `json:"type"`
	Role      string        `json:"role"`
	Content   responseParts `json:"content"`
	Summary   responseParts `json:"summary"`
	CallID    string        `json:"call_id"`
	Namespace string        `json:"namespace"`
	Name      string        `json:"name"`
	Arguments string        `json:"arguments"`
	Input     string        `json:"input"`
	Output    responseParts `json:"output"`
}

type responseParts []responsePart

func (p *responseParts) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	return textOrList(decoder, (*[]responsePart)(p), func(text string) responsePart { return responsePart{Type: "input_text", Text: text} })
}

type responsePart struct {
	Type     string `json:"type"`
	Text     string `json:"text"`
	Refusal  string `json:"refusal"`
	ImageURL string `json:"image_url"`
}

// customInput is the arguments of a custom tool, which takes free text. A chat request knows only tools that take JSON.
type customInput struct {
	Input string `json:"input"`
}

const customSchema = `{"type":"object","properties":{"input":{"type":"string"}},"required":["input"]}`

// FromResponses reads a request of OpenAI's Responses API.
func FromResponses(body []byte) (*Request, error) {
	var in responsesRequest
	if err := decode(body, &in); err != nil {
		return nil, err
	}
	r := &Request{Model: in.Model, Options: Fields{}, Stream: in.Stream, Translated: true, effort: in.Reasoning.Effort}
	if r.effort == "none" {
		r.think, r.effort = new(false), ""
	}
	offered := map[string]responsesTool{}
	r.NewReply = func() Reply {
		format := &responsesFormat{id: newID("resp_"), model: cmp.Or(r.AnsweredBy, in.Model), created: time.Now().Unix(), offered: offered}
		return &blockReply{format: format, streams: in.Stream}
	}
	if strings.HasPrefix(in.Text.Format.Type, "json") {
		r.answerWith(in.Text.Format.Schema)
	}
	if slices.Contains(in.Include, "message.output_text.logprobs") {
		return nil, unsupported("the include", "message.output_text.logprobs")
	}
	if isSet(in.Other["previous_response_id"]) {
		return nil, unsupported("the field", "previous_response_id").Fix("gaiad stores no response, so send the whole conversation as input")
	}
	if string(in.Other["truncation"]) == `"disabled"` { // as it always is
		delete(in.Other, "truncation")
	}
	same := map[string]string{
		"max_output_tokens": "max_tokens", "temperature": "temperature", "top_p": "top_p", "parallel_tool_calls": "parallel_tool_calls",
	}
	hints := []string{
		"store", "metadata", "client_metadata", "user", "safety_identifier", "service_tier", "stream_options",
		"prompt_cache_key", "prompt_cache_retention",
	}
	err := cmp.Or(r.take("the field", in.Other, same, hints...), in.addTools(r, offered), in.addMessages(r))
	return r, err
}

// flatName is a tool's name for a model, which knows no namespaces.
func flatName(namespace, name string) string {
	if namespace == "" {
		return name
	}
	return strings.TrimRight(namespace, "_") + "__" + name
}

func (in *responsesRequest) addTools(r *Request, offered map[string]responsesTool) error {
	var tools []definition
	for _, group := range in.Tools {
		members, namespace, about := []responsesTool{group}, "", ""
		if group.Type == "namespace" {
			members, namespace, about = group.Tools, group.Name, group.Description
		}
		for _, t := range members {
			switch {
			case t.Type == "custom":
				t.Description, t.Parameters = t.Description+"\n"+t.Format.Definition, jsontext.Value(customSchema)
			case strings.HasPrefix(t.Type, "web_search"):
				return unsupported("the tool", t.Type).
					Fix(`only OpenAI's servers run it; for Codex, put web_search = "disabled" at the top of config.toml`)
			case t.Type != "function":
				return unsupported("the tool", t.Type)
			}
			t.Namespace = namespace
			offered[flatName(namespace, t.Name)] = t
			tools = append(tools, define(flatName(namespace, t.Name), strings.TrimSpace(about+"\n"+t.Description), t.Parameters))
			about = "" // once is enough
		}
	}
	if tools == nil {
		delete(r.Options, "parallel_tool_calls")
		return nil
	}
	r.offer(tools)
	return in.chooseTool(r)
}

func (in *responsesRequest) chooseTool(r *Request) error {
	var chosen responsesTool
	switch {
	case !isSet(in.ToolChoice):
		return nil
	case in.ToolChoice.Kind() == '"':
		r.Options["tool_choice"] = in.ToolChoice
	case decode(in.ToolChoice, &chosen) == nil && chosen.Name != "":
		r.mustCall(flatName(chosen.Namespace, chosen.Name))
	default:
		return unsupported("the tool_choice", chosen.Type)
	}
	return nil
}

func (in *responsesRequest) addMessages(r *Request) error {
	if len(in.Input) == 0 {
		return invalid("input must not be empty")
	}
	var c conversation
	if in.Instructions != "" {
		c.add(Message{Role: system, Content: textContent(in.Instructions)})
	}
	for _, item := range in.Input {
		if item.Type == "reasoning" && len(item.Content) == 0 {
			item.Content = item.Summary
		}
		content, err := slices.Concat(item.Content, item.Output).content()
		if err != nil {
			return err
		}
		if item.Type == "custom_tool_call" {
			item.Arguments = string(encode(customInput{item.Input}))
		}
		switch item.Type {
		case "", "message":
			if !slices.Contains([]string{user, assistant, system, developer}, item.Role) {
				return unsupported("the role", item.Role)
			}
			c.add(Message{Role: item.Role, Content: content})
		case "reasoning":
			c.add(Message{Role: assistant, Reasoning: content.text()})
		case "function_call", "custom_tool_call":
			c.add(Message{Role: assistant, ToolCalls: []ToolCall{callOf(item.CallID, flatName(item.Namespace, item.Name), item.Arguments)}})
		case "function_call_output", "custom_tool_call_output":
			c.addResult(item.CallID, content)
		default:
			return unsupported("the item", item.Type)
		}
	}
	r.Messages = c.finish()
	return nil
}

func (p responseParts) content() (content Content, err error) {
	for _, part := range p {
		switch {
		case strings.HasSuffix(part.Type, "text"), part.Type == "refusal":
			content = append(content, textContent(part.Text+part.Refusal)...)
		case part.Type == "input_image" && part.ImageURL != "":
			content = append(content, imageContent(part.ImageURL)...)
		default:
			return nil, unsupported("the content", part.Type)
		}
	}
	return content, nil
}
