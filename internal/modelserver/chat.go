package modelserver

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"gaiad/internal/sse"
)

// DefaultModel is the chat model that GAIA uses unless told otherwise.
const DefaultModel = "Gemma-4-E4B-it-GGUF"

// Model is an entry of the server's list. Only Lemonade fills in more than the id.
type Model struct {
	ID     string   `json:"id"`
	Labels []string `json:"labels"`
	Recipe string   `json:"recipe"`
	SizeGB float64  `json:"size"`
}

// Is reports whether name means this model. Lemonade lists user.tiny as tiny.
func (m Model) Is(name string) bool {
	return strings.TrimPrefix(m.ID, "user.") == strings.TrimPrefix(name, "user.")
}

var otherThanChat = []string{"embeddings", "embedding", "reranking", "image", "audio", "transcription", "tts", "speech", "classification"}

func (m Model) chats() bool {
	if slices.Contains(m.Labels, "chat") {
		return true
	}
	return !strings.Contains(strings.ToLower(m.ID), "embed") &&
		!slices.ContainsFunc(m.Labels, func(label string) bool { return slices.Contains(otherThanChat, label) })
}

// Models lists the models that the server has at hand.
func (e Endpoint) Models(ctx context.Context) ([]Model, error) {
	var list struct {
		Data []Model `json:"data"`
	}
	err := e.Call(ctx, http.MethodGet, "/models", nil, &list)
	return list.Data, err
}

// ErrNoModel means that the server has no chat model.
var ErrNoModel = errors.New("the model server has no chat model; run `gaiad init` to download one")

// PickModel chooses for a caller with no preference: GAIA's default if present, else the first chat model.
func PickModel(models []Model) (string, error) {
	for _, suits := range []func(Model) bool{func(m Model) bool { return m.Is(DefaultModel) }, Model.chats} {
		if i := slices.IndexFunc(models, suits); i >= 0 {
			return models[i].ID, nil
		}
	}
	return "", ErrNoModel
}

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
