package gateway

import (
	"net/http"
	"path"
	"strings"

	"gaiad/internal/fault"
	"gaiad/internal/plain"
)

const (
	apiPrefix       = "/v1"
	modelsPath      = apiPrefix + "/models"
	modelPrefix     = modelsPath + "/"
	chatPath        = apiPrefix + "/chat/completions"
	completionsPath = apiPrefix + "/completions"
	embeddingsPath  = apiPrefix + "/embeddings"
	countPath       = apiPrefix + "/messages/count_tokens"
	generatePath    = "/api/generate"
	healthPath      = apiPrefix + "/health"
	loadPath        = apiPrefix + "/load"
	tagsPath        = "/api/tags"
	showPath        = "/api/show"
	psPath          = "/api/ps"
	versionPath     = "/api/version"
)

// purpose is what a route asks of the model server.
type purpose int

const (
	own        purpose = iota // nothing: gaiad answers
	listing                   // what it has, which is no use of it
	managing                  // anything else of Lemonade's API, for a caller that takes gaiad for Lemonade
	pulling                   // a download, for a caller that takes gaiad for Ollama
	counting                  // a count of tokens, which needs no slot
	loading                   // a load, by such a caller
	inference                 // a model's work
	generation                // a model's work that can be streamed, so that keepalives can precede it
)

// route is something that a key may ask for. Nothing else reaches the model server.
type route struct {
	method  string
	purpose purpose
	wire    *wire
}

var routes = map[string]route{
	"/metrics":                 {http.MethodGet, own, openAI},
	healthPath:                 {http.MethodGet, own, openAI},
	modelsPath:                 {http.MethodGet, listing, openAI},
	chatPath:                   {http.MethodPost, generation, openAI},
	completionsPath:            {http.MethodPost, generation, openAI},
	"/v1/infill":               {http.MethodPost, generation, openAI},
	"/v1/tokenize":             {http.MethodPost, counting, openAI},
	embeddingsPath:             {http.MethodPost, inference, openAI},
	"/v1/reranking":            {http.MethodPost, inference, openAI},
	"/v1/classify":             {http.MethodPost, inference, openAI},
	"/v1/rerank":               {http.MethodPost, inference, openAI},
	"/v1/audio/transcriptions": {http.MethodPost, inference, openAI},
	"/v1/audio/speech":         {http.MethodPost, inference, openAI},
	"/v1/audio/generations":    {http.MethodPost, inference, openAI},
	"/v1/images/generations":   {http.MethodPost, inference, openAI},
	"/v1/images/edits":         {http.MethodPost, inference, openAI},
	"/v1/images/variations":    {http.MethodPost, inference, openAI},
	"/v1/images/upscale":       {http.MethodPost, inference, openAI},
	"/v1/responses":            {http.MethodPost, generation, responses},
	"/v1/messages":             {http.MethodPost, generation, anthropic},
	countPath:                  {http.MethodPost, counting, anthropic},
	"/api/chat":                {http.MethodPost, generation, ollama},
	generatePath:               {http.MethodPost, generation, ollama},
	"/api/embed":               {http.MethodPost, inference, ollama},
	"/api/embeddings":          {http.MethodPost, inference, ollama},
	showPath:                   {http.MethodPost, listing, ollama},
	tagsPath:                   {http.MethodGet, listing, ollama},
	psPath:                     {http.MethodGet, listing, ollama},
	versionPath:                {http.MethodGet, listing, ollama},
}

// target is the route that a request means.
type target struct {
	route
	path  string // as the table spells it
	known bool
}

// targetOf has a dialect even for an unknown path, so that the caller can read its refusal.
func targetOf(r *http.Request, caller Caller) target {
	t := target{path: canonical(r.URL.Path)}
	t.route, t.known = routes[t.path]
	if strings.HasPrefix(t.path, modelPrefix) {
		t.route, t.known = routes[modelsPath], true
	}
	switch {
	case caller.Watches:
		t.wire = builtIn
	case caller.TakesForOllama && t.path == ollamaPullPath:
		t.route, t.known = route{http.MethodPost, pulling, ollama}, true
	case caller.Native && t.path == loadPath:
		t.route, t.known = route{http.MethodPost, loading, openAI}, true
	case caller.Native && t.purpose < inference && t.path != countPath && strings.HasPrefix(t.path, apiPrefix+"/"):
		t.route, t.known = route{r.Method, managing, openAI}, true
	case !t.known || t.method != http.MethodPost:
		t.wire = guessWire(r, t.path)
	}
	return t
}

func guessWire(r *http.Request, path string) *wire {
	switch {
	case strings.HasPrefix(path, "/api/"):
		return ollama
	case r.Header.Get("Anthropic-Version") != "":
		return anthropic
	}
	return openAI
}

// canonical undoes the ways in which apps join a base URL and a path.
func canonical(asked string) string {
	clean := path.Clean(asked)
	if strings.HasPrefix(clean, "/api/v1/") {
		clean = strings.TrimPrefix(clean, "/api")
	}
	if strings.HasPrefix(clean, "/v1/v1/") { // Anthropic's SDKs add their own
		clean = strings.TrimPrefix(clean, apiPrefix)
	}
	if clean == "/health" || isLlamaCpps(apiPrefix+clean) {
		clean = apiPrefix + clean
	}
	return clean
}

// isLlamaCpps reports the routes that llama-server has outside its prefix.
func isLlamaCpps(path string) bool { return path == "/v1/infill" || path == "/v1/tokenize" }

func (t target) check(w http.ResponseWriter, r *http.Request) error {
	switch {
	case !t.known:
		return coded("unknown_url", fault.New(http.StatusNotFound, "there is no route %s here", plain.Cut(r.URL.EscapedPath(), 200)).
			Fix("a base URL ends in /v1 for OpenAI's clients, and has no path for Anthropic's and Ollama's; models are managed with `gaiad models`"))
	case r.Method != t.method:
		w.Header().Set("Allow", t.method)
		return fault.New(http.StatusMethodNotAllowed, "this route takes only %s", t.method)
	}
	return nil
}
