package modelserver

import (
	"context"
	"encoding/json"
	"net/http"
)

// Tokenize has a llama-server count the tokens in a text. Its seats need not be free.
func (e Endpoint) Tokenize(ctx context.Context, text string) (int, error) {
	return e.tokenize(ctx, text, false)
}

// CountChat has a llama-server count the tokens in the prompt that it would make of a chat request, apart from any images.
func (e Endpoint) CountChat(ctx context.Context, request json.RawMessage) (int, error) {
	var rendered struct {
		Prompt string `json:"prompt"`
	}
	if err := e.Call(ctx, http.MethodPost, "/apply-template", request, &rendered); err != nil {
		return 0, err
	}
	return e.tokenize(ctx, rendered.Prompt, true)
}

func (e Endpoint) tokenize(ctx context.Context, text string, whole bool) (int, error) {
	var reply struct {
		Tokens []int32 `json:"tokens"`
	}
	err := e.Call(ctx, http.MethodPost, "/tokenize", struct {
		Content string `json:"content"`
		Special bool   `json:"add_special"`
	}{text, whole}, &reply)
	return len(reply.Tokens), err
}
