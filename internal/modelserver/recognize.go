package modelserver

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// TypedURL is NormalizeURL for an address that a person gave, which may be only HOST:PORT.
// bare reports that it had no path, so that the API's prefix is a guess.
func TypedURL(typed string) (address string, bare bool, err error) {
	typed = strings.TrimRight(strings.TrimSpace(typed), "/")
	hostAndPort, _, _ := strings.Cut(typed, "/")
	_, port, _ := net.SplitHostPort(hostAndPort)
	if _, err := strconv.Atoi(port); err == nil {
		typed = "http://" + typed
	}
	address, err = NormalizeURL(typed)
	if err != nil {
		return "", false, err
	}
	parsed, err := url.Parse(typed)
	return address, err == nil && parsed.Path == "", nil
}

// FindPrefix replaces Lemonade's /api/v1 with /v1 if that is where the server lists its models.
func (e Endpoint) FindPrefix(ctx context.Context) Endpoint {
	ctx, cancel := context.WithTimeout(ctx, 2*probeLimit)
	defer cancel()
	if _, err := e.Models(ctx); err == nil {
		return e
	}
	other := e
	other.BaseURL = strings.TrimSuffix(e.BaseURL, "/api/v1") + "/v1"
	if _, err := other.Models(ctx); err != nil && RefusalStatus(err) != http.StatusUnauthorized {
		return e
	}
	return other
}

// IsLemonade recognizes the server by its catalogue: no other names a recipe.
func IsLemonade(catalogue []Model) bool {
	return slices.ContainsFunc(catalogue, func(m Model) bool { return m.Recipe != "" })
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
	refused := slices.Contains([]int{http.StatusBadRequest, http.StatusNotFound, http.StatusUnprocessableEntity, http.StatusNotImplemented}, RefusalStatus(err))
	if refused || err == nil || errors.Is(err, ErrNoAnswer) {
		triedModels.Store(key, refused)
	}
	return refused
}
