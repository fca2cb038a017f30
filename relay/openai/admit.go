package openai

import (
	"net/http"
	"slices"
	"strings"
	"sync"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/loopback"
	"gaiad/internal/plain"
	"gaiad/internal/secret"
	"gaiad/internal/settings"
)

const (
	apiPrefix   = "/v1"
	modelPrefix = apiPrefix + "/models/"
)

// route is something that a key may ask for. Nothing else reaches the model server.
type route struct {
	method string
	scope  client.KeyScope
	events bool // with "stream": true the answer is an event stream, which a keepalive can precede
}

var (
	listing    = route{method: http.MethodGet, scope: client.ScopeInference}
	inference  = route{method: http.MethodPost, scope: client.ScopeInference}
	generation = route{method: http.MethodPost, scope: client.ScopeInference, events: true}
)

var routes = map[string]route{
	"/metrics":                 {method: http.MethodGet, scope: client.ScopeMetrics},
	"/v1/models":               listing,
	"/v1/chat/completions":     generation,
	"/v1/completions":          generation,
	"/v1/responses":            generation,
	"/v1/embeddings":           inference,
	"/v1/reranking":            inference,
	"/v1/rerank":               inference,
	"/v1/audio/transcriptions": inference,
	"/v1/audio/speech":         inference,
	"/v1/audio/generations":    inference,
	"/v1/images/generations":   inference,
	"/v1/images/edits":         inference,
	"/v1/images/variations":    inference,
	"/v1/images/upscale":       inference,
}

func routeOf(w http.ResponseWriter, r *http.Request, key client.OpenAIKey) (route, error) {
	found, known := routes[r.URL.Path]
	if strings.HasPrefix(r.URL.Path, modelPrefix) {
		found, known = listing, true
	}
	switch {
	case !known:
		return found, coded("unknown_url", fault.New(http.StatusNotFound, "there is no route %s here", plain.Cut(r.URL.EscapedPath(), 200)).
			Fix("use a base URL that ends in /v1; models are managed with `gaiad models`"))
	case found.scope != key.Scope && found.scope == client.ScopeMetrics:
		return found, fault.New(http.StatusForbidden, "the key %s does not open the metrics", key.Name).
			Fix("make one that does with `gaiad openai key create NAME --metrics`")
	case found.scope != key.Scope:
		return found, fault.New(http.StatusForbidden, "the key %s does not open the models", key.Name).Fix(createKey)
	case r.Method != found.method:
		w.Header().Set("Allow", found.method)
		return found, fault.New(http.StatusMethodNotAllowed, "this route takes only %s", found.method)
	}
	return found, nil
}

const createKey = "get one with `gaiad openai key create NAME`"

func badKey(why string) error {
	return coded("invalid_api_key", fault.New(http.StatusUnauthorized, "%s", why).Fix(createKey))
}

func (h *Handler) authenticate(r *http.Request) (client.OpenAIKey, error) {
	token := secret.Bearer(r)
	if token == "" {
		return client.OpenAIKey{}, badKey("no API key was sent as `Authorization: Bearer KEY`")
	}
	key, found, err := h.keys.find(token)
	if err == nil && !found {
		err = badKey("the API key is not one of gaiad's")
	}
	return key, err
}

// priorityOf lets a request lower its key's priority, and never raise it.
func priorityOf(r *http.Request, key client.OpenAIKey) (client.Priority, error) {
	switch client.Priority(strings.ToLower(r.Header.Get(client.PriorityHeader))) {
	case "", client.Interactive:
		return key.Priority, nil
	case client.Background:
		return client.Background, nil
	}
	return "", fault.New(http.StatusBadRequest, `%s must be "interactive" or "background"`, client.PriorityHeader)
}

// origins are the web pages that may call.
type origins struct {
	path string // of the settings

	mu      sync.Mutex // guards the rest
	read    *snapshot
	allowed []string
	err     error
}

// check refuses a request under a foreign host name or from an unlisted page, and answers a browser's preflight.
func (o *origins) check(w http.ResponseWriter, r *http.Request) (answered bool, err error) {
	if err := loopback.CheckHost(r); err != nil || len(r.Header["Origin"]) == 0 {
		return false, err
	}
	origin := r.Header.Get("Origin")
	allowed, err := o.list()
	if err != nil {
		return false, fault.New(http.StatusForbidden, "no web page may call while the settings are faulty: %w", err)
	}
	if !slices.Contains(allowed, origin) {
		return false, coded("origin_not_allowed", fault.New(http.StatusForbidden, "the web origin %q may not call gaiad", plain.Cut(origin, 200)).
			Fix("add it with `gaiad config set openai_origins LIST`"))
	}
	header := w.Header()
	header.Set("Access-Control-Allow-Origin", origin)
	header.Set("Access-Control-Expose-Headers", "Retry-After")
	header.Set("Vary", "Origin")
	if r.Method != http.MethodOptions {
		return false, nil
	}
	header.Set("Access-Control-Allow-Methods", "GET, POST")
	header["Access-Control-Allow-Headers"] = r.Header["Access-Control-Request-Headers"] // each SDK adds its own
	header.Set("Access-Control-Allow-Private-Network", "true")
	header.Set("Access-Control-Max-Age", "600")
	w.WriteHeader(http.StatusNoContent)
	return true, nil
}

func (o *origins) list() ([]string, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.read == nil || o.err != nil || o.read.outdated() {
		o.read = takeSnapshot(o.path)
		var loaded settings.Settings
		loaded, o.err = settings.Load(o.path)
		o.allowed = loaded.OpenAIOrigins
	}
	return o.allowed, o.err
}
