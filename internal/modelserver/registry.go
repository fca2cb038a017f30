package modelserver

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
)

// Repository is one on Hugging Face that has GGUF files.
type Repository struct {
	ID        string `json:"repository_id"`
	Downloads int64  `json:"downloads"`
}

// SearchRegistry has Lemonade search Hugging Face. The most downloaded come first.
func (e Endpoint) SearchRegistry(ctx context.Context, words string, limit int) ([]Repository, error) {
	var reply struct{ Results []Repository }
	query := url.Values{"query": {words}, "format": {"gguf"}, "limit": {strconv.Itoa(limit)}}
	err := e.Call(ctx, http.MethodGet, "/registry/search?"+query.Encode(), nil, &reply)
	return reply.Results, err
}

// Variant is one quantization in a repository.
type Variant struct {
	Name  string `json:"name"`
	Bytes int64  `json:"size_bytes"`
}

// Variants has Lemonade list what can be pulled from a repository.
func (e Endpoint) Variants(ctx context.Context, repository string) ([]Variant, error) {
	var reply struct{ Variants []Variant }
	query := url.Values{"checkpoint": {repository}, "source": {"huggingface"}}
	err := e.Call(ctx, http.MethodGet, "/pull/variants?"+query.Encode(), nil, &reply)
	return reply.Variants, err
}
