package modelserver

import (
	"context"
	"net/http"
	"time"
)

// Tokenize has a llama-server split a text into tokens. Its seats need not be free.
func (e Endpoint) Tokenize(ctx context.Context, text string) ([]int32, error) {
	return e.tokenize(ctx, text, false)
}

// ChatTokens has a llama-server give the tokens of the prompt that it would make of a chat request, apart from any images.
func (e Endpoint) ChatTokens(ctx context.Context, request any) ([]int32, error) {
	var rendered struct {
		Prompt string `json:"prompt"`
	}
	if err := e.Call(ctx, http.MethodPost, "/apply-template", request, &rendered); err != nil {
		return nil, err
	}
	return e.tokenize(ctx, rendered.Prompt, true)
}

func (e Endpoint) tokenize(ctx context.Context, text string, whole bool) ([]int32, error) {
	var reply struct {
		Tokens []int32 `json:"tokens"`
	}
	err := e.Call(ctx, http.MethodPost, "/tokenize", struct {
		Content string `json:"content"`
		Special bool   `json:"add_special"`
	}{text, whole}, &reply)
	return reply.Tokens, err
}

// Props are what a llama-server says of itself.
type Props struct {
	Seats    int    `json:"total_slots"`
	Build    string `json:"build_info"`
	File     string `json:"model_path"`
	Settings struct {
		Context int `json:"n_ctx"`
	} `json:"default_generation_settings"`
}

// Props are unknown for any other server, and for one that is slow to answer.
func (e Endpoint) Props(ctx context.Context) (props Props, known bool) {
	err := e.Within(ctx, 2*time.Second, http.MethodGet, "/props", &props)
	return props, err == nil && props.Seats > 0
}
