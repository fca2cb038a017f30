package modelserver

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"gaiad/internal/sse"
)

// Message is one turn of a conversation.
type Message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

// ChatRequest is a chat completion without tools.
type ChatRequest struct {
	Model     string    `json:"model"`
	Messages  []Message `json:"messages"`
	MaxTokens int       `json:"max_tokens,omitempty"`
}

// Chat streams a completion, passing each piece of the answer to emit as it arrives.
func (e Endpoint) Chat(ctx context.Context, request ChatRequest, emit func(piece string)) error {
	response, err := e.Open(ctx, http.MethodPost, "/chat/completions", struct {
		ChatRequest
		Stream bool `json:"stream"`
	}{request, true})
	if err != nil {
		return err
	}
	defer response.Body.Close()

	finished := false
	for event, err := range sse.Read(response.Body) {
		if err != nil {
			return fmt.Errorf("the model server broke off its answer: %w", cmp.Or(ctx.Err(), err))
		}
		if string(event.Data) == "[DONE]" {
			return nil
		}
		if refusal := e.ErrorIn(event.Data); refusal != nil {
			return refusal
		}
		var chunk chatChunk
		if json.Unmarshal(event.Data, &chunk) != nil || len(chunk.Choices) == 0 {
			continue
		}
		if piece := chunk.Choices[0].Delta.Content; piece != "" {
			emit(piece)
		}
		finished = finished || chunk.Choices[0].FinishReason != ""
	}
	if !finished {
		return errors.New("the model server ended its answer before it was complete")
	}
	return nil
}

type chatChunk struct {
	Choices []struct {
		Delta        Message `json:"delta"`
		FinishReason string  `json:"finish_reason"`
	} `json:"choices"`
}
