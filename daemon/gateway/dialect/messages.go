package dialect

import (
	"cmp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// messagesRequest is a request of Anthropic's Messages API.
type messagesRequest struct {
	Model    string        `json:"model"`
	System   messageBlocks `json:"system"`
	Messages []struct {
		Role    string        `json:"role"`
		Content messageBlocks `json:"content"`
	} `json:"messages"`
	Stream bool     `json:"stream"`
	Stops  []string `json:"stop_sequences"`
	Tools  []struct {
		Type        string         `json:"type"`
		Name        string         `json:"name"`
		Description string         `json:"description"`
		Schema      jsontext.Value `json:"input_schema"`
	} `json:"tools"`
	ToolChoice struct {
		Type     string `json:"type"`
		Name     string `json:"name"`
		OnlyOnce bool   `json:"disable_parallel_tool_use"`
	} `json:"tool_choice"`
	Thinking struct {
		Type string `json:"type"`
	} `json:"thinking"`
	Output struct {
		Effort string        `json:"effort"`
		Format *outputFormat `json:"format"`
		Other  Fields        `json:",inline"`
	} `json:"output_config"`
	Format  *outputFormat `json:"output_format"` // the older place
	Context struct {
		Edits []struct {
			Type string `json:"type"`
		} `json:"edits"`
	} `json:"context_management"`
	Other Fields `json:",inline"`
}

type outputFormat struct {
	Type   string         `json:"type"`
	Schema jsontext.Value `json:"schema"`
}

type messageBlocks []messageBlock

func (b *messageBlocks) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	return textOrList(decoder, (*[]messageBlock)(b), func(text string) messageBlock { return messageBlock{Type: "text", Text: text} })
}

type messageBlock struct {
	Type     string `json:"type"`
	Text     string `json:"text"`
	Thinking string `json:"thinking"`
	Title    string `json:"title"`
	Context  string `json:"context"`
	Source   source `json:"source"`

	ID       string         `json:"id"`
	Name     string         `json:"name"`
	Input    jsontext.Value `json:"input"`
	CallID   string         `json:"tool_use_id"`
	Content  jsontext.Value `json:"content"` // whose shape depends on the type
	IsError  bool           `json:"is_error"`
	ToolName string         `json:"tool_name"`
}

type source struct {
	Type      string        `json:"type"`
	MediaType string        `json:"media_type"`
	Data      string        `json:"data"`
	URL       string        `json:"url"`
	Content   messageBlocks `json:"content"`
}

const maxStops, maxStopLength = 64, 1024

// FromMessages reads a request of Anthropic's Messages API.
func FromMessages(body []byte) (*Request, error) {
	var in messagesRequest
	if err := decode(body, &in); err != nil {
		return nil, err
	}
	if len(in.Stops) > maxStops || slices.ContainsFunc(in.Stops, func(stop string) bool { return stop == "" || len(stop) > maxStopLength }) {
		return nil, invalid("stop_sequences must be at most %d texts of 1 to %d bytes", maxStops, maxStopLength)
	}
	r := &Request{Model: in.Model, Options: Fields{}, Stream: in.Stream, Translated: true, effort: in.Output.Effort}
	r.NewReply = func() Reply {
		return &blockReply{
			format: messagesFormat{id: newID("msg_"), model: cmp.Or(r.AnsweredBy, in.Model)}, streams: in.Stream, answer: Answer{stops: in.Stops},
		}
	}
	if in.Thinking.Type != "adaptive" {
		r.think = new(in.Thinking.Type == "enabled")
	}
	if format := cmp.Or(in.Output.Format, in.Format); format != nil {
		r.answerWith(format.Schema)
	}
	for _, edit := range in.Context.Edits {
		if !strings.HasPrefix(edit.Type, "clear_thinking") { // a model's template decides what becomes of old reasoning
			return nil, unsupported("the context edit", edit.Type)
		}
	}
	same := map[string]string{"max_tokens": "max_tokens", "temperature": "temperature", "top_p": "top_p", "top_k": "top_k"}
	err := cmp.Or(
		r.take("the field", in.Other, same, "metadata", "cache_control", "service_tier", "inference_geo", "speed", "betas"),
		r.take("the output_config", in.Output.Other, nil), in.addTools(r), in.addMessages(r))
	return r, err
}

func (in *messagesRequest) addTools(r *Request) error {
	var tools []definition
	for _, t := range in.Tools {
		if t.Type != "" && t.Type != "custom" { // Anthropic's servers run it, or its model knows it by heart
			return unsupported("the tool", t.Type)
		}
		tools = append(tools, define(t.Name, t.Description, t.Schema))
	}
	if tools == nil {
		return nil
	}
	r.offer(tools)
	r.Options["parallel_tool_calls"] = encode(!in.ToolChoice.OnlyOnce)
	switch in.ToolChoice.Type {
	case "any":
		r.Options["tool_choice"] = encode("required")
	case "none":
		r.Options["tool_choice"] = encode("none")
	case "tool":
		r.mustCall(in.ToolChoice.Name)
	}
	return nil
}

func (in *messagesRequest) addMessages(r *Request) error {
	if len(in.Messages) == 0 {
		return invalid("messages must not be empty")
	}
	var c conversation
	if err := c.addBlocks(system, in.System); err != nil {
		return err
	}
	for _, m := range in.Messages {
		if !slices.Contains([]string{user, assistant, system}, m.Role) {
			return unsupported("the role", m.Role)
		}
		if err := c.addBlocks(m.Role, m.Content); err != nil {
			return err
		}
	}
	r.Messages = c.finish()
	return nil
}

func (c *conversation) addBlocks(role string, blocks messageBlocks) error {
	for _, b := range blocks {
		m := Message{Role: role}
		var err error
		switch {
		case b.Type == "redacted_thinking": // which only the model that wrote it can read
			continue
		case role == system && strings.HasPrefix(b.Text, "x-anthropic-billing-header:"): // it is for Anthropic, and differs each time
			continue
		case b.Type == "thinking":
			m.Reasoning = b.Thinking
		case b.Type == "tool_use":
			m.ToolCalls = []ToolCall{callOf(b.ID, b.Name, string(b.Input))}
		case b.Type == "tool_result":
			m.Content, err = b.result()
		default:
			m.Content, err = messageBlocks{b}.content()
		}
		switch {
		case err != nil:
			return err
		case b.Type == "tool_result":
			c.addResult(b.CallID, m.Content)
		default:
			c.add(m)
		}
	}
	return nil
}

func (b messageBlock) result() (Content, error) {
	var blocks messageBlocks
	if len(b.Content) > 0 && decode(b.Content, &blocks) != nil {
		return nil, invalid("the content of a tool_result must be a text or a list of blocks")
	}
	if b.IsError {
		blocks = slices.Insert(blocks, 0, messageBlock{Type: "text", Text: "The tool failed."})
	}
	return blocks.content()
}

func (b messageBlocks) content() (content Content, err error) {
	for _, block := range b {
		var more Content
		switch from := block.Source; {
		case block.Type == "text":
			more = textContent(block.Text)
		case block.Type == "tool_reference":
			more = textContent("The tool " + block.ToolName + " can be used.")
		case block.Type == "image" && from.Type == "base64":
			more = imageContent("data:" + from.MediaType + ";base64," + from.Data)
		case block.Type == "image" && from.Type == "url":
			more = imageContent(from.URL)
		case block.Type == "document" && (from.Type == "text" || from.Type == "content"):
			more, err = from.Content.content()
			more = append(textContent(strings.TrimSpace(block.Title+"\n"+block.Context+"\n"+from.Data)), more...)
		case from.Type != "":
			err = unsupported("the "+block.Type[:min(len(block.Type), 40)]+" of the kind", cmp.Or(from.MediaType, from.Type))
		default:
			err = unsupported("the block", block.Type)
		}
		if err != nil {
			return nil, err
		}
		content = append(content, more...)
	}
	return content, nil
}
