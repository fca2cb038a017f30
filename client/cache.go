package client

import (
	"context"
	"net/http"
	"net/url"
)

// Cache is what the daemon keeps so that a prompt is read only once.
type Cache struct {
	Models     []CachedModel `json:"models"` // the loaded ones that have had a request
	Saved      []SavedPrompt `json:"saved"`  // most recently used first
	Folder     string        `json:"folder"`
	LimitBytes int64         `json:"limit_bytes"` // 0 while saving is off
}

// SaveMode is how a model's prompts are saved across an unload.
type SaveMode string

// The modes.
const (
	SaveWhole    SaveMode = "whole"    // a saved prompt serves any prompt that begins with a part of it
	SaveBoundary SaveMode = "boundary" // it serves only those that begin with all of it
	SaveOff      SaveMode = "off"
	SaveUntested SaveMode = "untested"
)

// CachedModel is a loaded model's seats, and its prompt tokens since the daemon started.
type CachedModel struct {
	Model  string   `json:"model"`
	Mode   SaveMode `json:"mode"`
	Reason string   `json:"reason"`
	Fix    string   `json:"fix,omitempty"`
	Seats  []Seat   `json:"seats"` // those that are taken

	ReusedTokens int64 `json:"reused_tokens"`
	ReadTokens   int64 `json:"read_tokens"`
	AsideTokens  int64 `json:"aside_tokens"` // read to test, to save or to be ready, and not for a request
}

// Seat is a place in a loaded model that holds one conversation.
type Seat struct {
	Number int    `json:"number"`
	Owner  string `json:"owner"` // openai:KEY, agent:ID, a schedule, or gaia for GAIA's own programs
	Tokens int    `json:"tokens"`
}

// SavedPrompt is a prompt on disk.
type SavedPrompt struct {
	Owner  string  `json:"owner"`
	Model  string  `json:"model"`
	Base   bool    `json:"base"` // it is what the owner's conversations have in common
	Tokens int     `json:"tokens"`
	Bytes  int64   `json:"bytes"`
	UsedAt float64 `json:"used_at"` // Unix time
}

// CacheCleared counts what was erased.
type CacheCleared struct {
	Prompts int   `json:"prompts"`
	Bytes   int64 `json:"bytes"`
}

// ReadingAhead is the answer to ReadAhead.
type ReadingAhead struct {
	Model string `json:"model"` // empty if the owner has no saved prompt
}

// Cache lists the seats and the saved prompts. It starts nothing.
func (c *Client) Cache(ctx context.Context) (Cache, error) {
	return call[Cache](ctx, c, http.MethodGet, hostV1+"/cache", nil)
}

// ReadAhead has the daemon load a model, by default the one that an owner used last, and ready its saved prompt. It does not wait.
func (c *Client) ReadAhead(ctx context.Context, owner, model string) (ReadingAhead, error) {
	query := url.Values{"owner": {owner}, "model": {model}}
	return call[ReadingAhead](ctx, c, http.MethodPost, hostV1+"/cache/ahead?"+query.Encode(), nil)
}

// ClearCache erases an owner's saved prompts, or everyone's if owner is empty.
func (c *Client) ClearCache(ctx context.Context, owner string) (CacheCleared, error) {
	return call[CacheCleared](ctx, c, http.MethodDelete, hostV1+"/cache?owner="+url.QueryEscape(owner), nil)
}
