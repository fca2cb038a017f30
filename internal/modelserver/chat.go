package modelserver

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
)

// Message is one turn of a conversation.
type Message struct {
	Role    string   `json:"role"`
	Content string   `json:"content"`
	Images  []string `json:"-"` // data URLs
}

// MarshalJSON writes the content as a list of parts if it has images.
func (m Message) MarshalJSON() ([]byte, error) {
	type textOnly Message
	if len(m.Images) == 0 {
		return json.Marshal(textOnly(m))
	}
	type image struct {
		URL string `json:"url"`
	}
	type part struct {
		Type  string `json:"type"`
		Text  string `json:"text,omitempty"`
		Image image  `json:"image_url,omitzero"`
	}
	var parts []part
	for _, address := range m.Images {
		parts = append(parts, part{Type: "image_url", Image: image{address}})
	}
	return json.Marshal(struct {
		Role    string `json:"role"`
		Content []part `json:"content"`
	}{m.Role, append(parts, part{Type: "text", Text: m.Content})})
}

// ChatRequest is a chat completion without tools.
type ChatRequest struct {
	Model     string    `json:"model"`
	Messages  []Message `json:"messages"`
	MaxTokens int       `json:"max_tokens,omitempty"`

	Temperature    *float64        `json:"temperature,omitempty"`
	ResponseFormat json.RawMessage `json:"response_format,omitempty"`
	Template       TemplateOptions `json:"chat_template_kwargs,omitzero"`

	// These two are for gaiad's own gateway, which takes the request's turn for it.
	Header http.Header       `json:"-"`
	OnWait func(data []byte) `json:"-"` // gets each WaitEvent
}

// WaitEvent names the events in which the gateway tells the built-in agent what its request waits for.
const WaitEvent = "gaiad.wait"

// Piece is a part of an answer, or of the reasoning before it.
type Piece struct {
	Text      string
	Reasoning bool
	// Retract says that the text so far was reasoning. A model whose template opens its reasoning for it sends only the closing tag.
	Retract bool
}

// Answer is all that a model said.
type Answer struct {
	Text         string
	Reasoning    string
	FinishReason string // as the server named it, if it did
	Usage        Usage
}

// Usage is the server's own count. A figure that it does not give is 0.
type Usage struct {
	PromptTokens     int     `json:"prompt_tokens"`
	CompletionTokens int     `json:"completion_tokens"`
	ReusedTokens     int     `json:"-"` // of the prompt
	TokensPerSecond  float64 `json:"-"`
}

// FinishLength is the finish reason of an answer that reached the limit on tokens, or filled the context.
const FinishLength = "length"

// Cut reports whether the model had more to say.
func (a Answer) Cut() bool { return a.FinishReason == FinishLength }

// ErrNoAnswer means that the model finished with nothing but reasoning, or nothing at all.
var ErrNoAnswer = errors.New("the model gave no answer")

// Chat streams a completion, passing each piece to emit, which may be nil. With an error, the answer is what came before it.
func (e Endpoint) Chat(ctx context.Context, request ChatRequest, emit func(Piece)) (Answer, error) {
	type options struct {
		IncludeUsage bool `json:"include_usage"`
	}
	response, err := e.open(ctx, http.MethodPost, "/chat/completions", request.Header, struct {
		ChatRequest
		Stream  bool    `json:"stream"`
		Options options `json:"stream_options"`
	}{request, true, options{true}})
	if err != nil {
		return Answer{}, err
	}
	defer response.Body.Close()
	answer, err := e.readAnswer(response.Body, emit, request.OnWait)
	if err != nil {
		err = cmp.Or(ctx.Err(), err)
	}
	return answer, err
}
