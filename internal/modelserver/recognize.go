package modelserver

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// FindPrefix returns the endpoint with /api/v1 or /v1 in its path, if the server lists its models only there.
func (e Endpoint) FindPrefix(ctx context.Context) Endpoint {
	ctx, cancel := context.WithTimeout(ctx, 3*probeLimit)
	defer cancel()
	if _, err := e.Models(ctx); err == nil {
		return e
	}
	for _, prefix := range []string{"/api/v1", "/v1"} {
		other := e
		other.BaseURL = strings.TrimSuffix(e.BaseURL, "/api/v1") + prefix
		if other.BaseURL == e.BaseURL {
			continue
		}
		if _, err := other.Models(ctx); err == nil || RefusalStatus(err) == http.StatusUnauthorized {
			return other
		}
	}
	return e
}

// IsLemonade recognizes the server by its catalog: no other names a recipe.
func IsLemonade(catalog []Model) bool {
	return slices.ContainsFunc(catalog, func(m Model) bool { return m.Recipe != "" })
}

// triedModels says, by server and name, whether a model took a chat.
var triedModels sync.Map

// WithoutRefusers drops the models at the head of a list with no labels that turn out not to chat.
// Each is asked for one token, once, and only while there is another to choose.
func (e Endpoint) WithoutRefusers(ctx context.Context, models []Model) []Model {
	if !e.External || IsLemonade(models) {
		return models
	}
	candidates := slices.DeleteFunc(slices.Clone(models), func(m Model) bool { return !m.Chats() })
	for len(candidates) > 1 && e.refusesChat(ctx, candidates[0].ID) {
		refuser := candidates[0].ID
		models = slices.DeleteFunc(slices.Clone(models), func(m Model) bool { return m.ID == refuser })
		candidates = candidates[1:]
	}
	return models
}

func (e Endpoint) refusesChat(ctx context.Context, model string) bool {
	key := [2]string{e.BaseURL, model}
	if refused, tried := triedModels.Load(key); tried {
		return refused == true
	}
	_, err := e.Chat(ctx, ChatRequest{Model: model, Messages: []Message{{Role: "user", Content: "Hi"}}, MaxTokens: 1}, nil)
	refusals := []int{http.StatusBadRequest, http.StatusNotFound, http.StatusUnprocessableEntity, http.StatusNotImplemented}
	refused := slices.Contains(refusals, RefusalStatus(err))
	if refused || err == nil || errors.Is(err, ErrNoAnswer) {
		triedModels.Store(key, refused)
	}
	return refused
}
