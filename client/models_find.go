package client

import (
	"context"
	"net/http"
	"net/url"
)

// LinkRequest asks for models to be used where they are.
type LinkRequest struct {
	Paths  []string `json:"paths"`             // absolute, of folders or files
	DryRun bool     `json:"dry_run,omitempty"` // only say what would be linked
}

// ModelsLinked is what a link did, or would do.
type ModelsLinked struct {
	Models  []FoundModel  `json:"models"`
	Known   int           `json:"known"` // how many others the server has already
	Skipped []SkippedFile `json:"skipped"`
}

// FoundModel is one that a link or a search has found.
type FoundModel struct {
	ID         string   `json:"id"` // the name to use or to pull
	SizeBytes  int64    `json:"size_bytes,omitempty"`
	Fits       *bool    `json:"fits,omitempty"` // in this machine's memory; absent if that is unknown
	Labels     []string `json:"labels,omitempty"`
	Downloaded bool     `json:"downloaded"`
	Path       string   `json:"path,omitempty"` // of a link's weights
	Note       string   `json:"note,omitempty"`
}

// SkippedFile looks like a model, and cannot be used.
type SkippedFile struct {
	Path   string `json:"path"`
	Reason string `json:"reason"` // in words that follow the path
}

// ModelSearch is what a search has found.
type ModelSearch struct {
	Catalog     []FoundModel `json:"catalog"`
	HuggingFace []FoundModel `json:"hugging_face"`      // each variant of each repository
	Problem     string       `json:"problem,omitempty"` // why there are no more from Hugging Face
}

// LinkModels has Lemonade use models where they are. It changes none of their files.
func (c *Client) LinkModels(ctx context.Context, request LinkRequest) (ModelsLinked, error) {
	return call[ModelsLinked](ctx, c, http.MethodPost, hostV1+"/models/link", request)
}

// SearchModels looks in the catalog and on Hugging Face.
func (c *Client) SearchModels(ctx context.Context, words string) (ModelSearch, error) {
	return call[ModelSearch](ctx, c, http.MethodGet, hostV1+"/models/search?words="+url.QueryEscape(words), nil)
}
