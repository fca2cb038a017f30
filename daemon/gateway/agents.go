package gateway

import (
	"cmp"
	"net/http"
	"path"
	"slices"
	"strings"

	"gaiad/client"
	"gaiad/daemon/cache"
	"gaiad/daemon/internal/httpserver"
	"gaiad/daemon/models"
	"gaiad/internal/fault"
	"gaiad/internal/plain"
	"gaiad/internal/secret"
	"gaiad/sidecars"
)

// AgentPrefix is Lemonade's own, as GAIA rebuilds the address from its host and port.
const AgentPrefix = "/api/v1"

// builtInAgent has the gateway choose its model, and passes on to its user what a request waits for.
const builtInAgent = "assistant"

// Agents is the listener for agents that read the server's address and key only once, from LEMONADE_BASE_URL and
// LEMONADE_API_KEY. They are given the daemon's, which stay right when Lemonade stops, gets a new key or is replaced.
type Agents struct {
	Gateway    *Gateway
	Supervisor *sidecars.Supervisor
	// MayRemember reports whether an agent is known to be in no private chat.
	MayRemember func(agent string) bool
}

func (a Agents) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	agent, found := a.Supervisor.OwnerOfModelKey(secret.Bearer(r))
	if !found {
		fault.Write(w, fault.New(http.StatusUnauthorized, "this path is for agents that gaiad has started").
			Fix("send LEMONADE_API_KEY as a Bearer token"))
		return
	}
	httpserver.Admit(r)
	caller := Caller{Holder: agent, Name: agent, Priority: client.Interactive, Allowed: models.Everything}
	caller.Owner = cache.AgentOwner(agent)
	if !a.MayRemember(agent) {
		caller.Saving = cache.IfAllowed
	}
	if agent == builtInAgent {
		caller.Name = cmp.Or(plain.Name(r.Header.Get(client.ClientHeader)), agent)
		caller.Fallback, caller.Watches = models.ChatModel, true
	} else {
		caller.Native = true
		caller.Ended = func(isStep bool, failure error) { a.Supervisor.NoteModelCall(agent, isStep, failure) }
	}
	a.Gateway.Serve(w, r, caller)
}

// BeginRun gives an agent's model calls the priority of the query that it answers, and ends them if that is cancelled.
func (g *Gateway) BeginRun(agent string, priority client.Priority) (end func(cancelled bool)) {
	if agent == builtInAgent { // each of whose runs is one request, with its own priority
		return func(bool) {}
	}
	endRun := g.Broker.BeginRun(agent, priority)
	return func(cancelled bool) {
		if endRun(cancelled) {
			g.abort(errCancelled, func(x *exchange) bool { return x.caller.Holder == agent && x.target.purpose >= inference })
		}
	}
}

// What a preview may ask of the model server. The rest could unload or delete the user's models, or show their logs.
var (
	previewReads = []string{"health", "models", "stats", "system-info"}
	previewWork  = []string{"load", "chat/completions", "completions", "responses", "embeddings", "reranking"}
)

// ServePreview answers a preview of engineering mode, whose port has checked its token.
func (g *Gateway) ServePreview(w http.ResponseWriter, r *http.Request, holder string) error {
	route := strings.TrimPrefix(path.Clean(r.URL.Path), AgentPrefix+"/")
	first, _, _ := strings.Cut(route, "/")
	reads := r.Method == http.MethodGet && slices.Contains(previewReads, first)
	works := r.Method == http.MethodPost && slices.Contains(previewWork, route)
	if !reads && !works {
		return fault.New(http.StatusForbidden, "a preview may only load models and run them").Fix("manage models with `gaiad models`")
	}
	g.Serve(w, r, Caller{
		Holder: holder, Name: "a preview's request", Priority: client.Background, Allowed: models.Everything, Native: true,
		Saving: cache.Never,
	})
	return nil
}
