package daemon

import (
	"context"
	"net/http"
	"regexp"

	"github.com/gin-gonic/gin"

	"gaiad/client"
	"gaiad/daemon/cache"
	"gaiad/internal/fault"
	"gaiad/internal/proc"
	"gaiad/leases"
	"gaiad/lemonade"
)

type leaseAPI struct {
	leases   *leases.Registry
	lemonade *lemonade.Server
	cache    cacheAPI
}

func (a leaseAPI) routes() []route {
	return []route{
		{http.MethodPost, "/lemonade/clients", both, daemonToken, reply(withBody(a.registerClient))},
		{http.MethodGet, "/lemonade/clients", both, daemonToken, show(a.leases.List)},
		{http.MethodDelete, "/lemonade/clients/:id", both, daemonToken, reply(a.releaseClient)},
	}
}

// flagship is the agent that GAIA's apps talk to.
const flagship = "gaia"

var clientID = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

// registration tells an absent field from an empty one.
type registration struct {
	Kind     *string `json:"kind"`
	PIDs     []int   `json:"pids"`
	Name     string  `json:"name"`
	ClientID *string `json:"client_id"`
}

func (a leaseAPI) registerClient(_ context.Context, body registration) (none client.Registered, err error) {
	if body.Kind == nil || len(body.PIDs) == 0 {
		return none, fault.New(http.StatusUnprocessableEntity, "kind and pids are required").Fix(`send, say, {"kind": "app", "pids": [1234]}`)
	}
	request := client.Registration{Kind: *body.Kind, PIDs: body.PIDs, Name: body.Name}
	if id := body.ClientID; id != nil {
		if len(*id) < 8 || len(*id) > 64 || !clientID.MatchString(*id) {
			return none, fault.New(http.StatusBadRequest, "client_id must be 8 to 64 letters, digits, - or _").Fix("leave it out to be given one")
		}
		request.ClientID = *id
	}
	registered, err := a.leases.Register(request)
	if registered.Added {
		_ = a.lemonade.EnsureSoon("a client took a lease on it") // a lease is good without a server of ours
	}
	if registered.Added && request.Kind == client.KindApp && !proc.Identify(request.PIDs[0]).RunsThisProgram() { // ours name their agent
		a.cache.begin(cache.AgentOwner(flagship), "")
	}
	return registered, err
}

func (a leaseAPI) releaseClient(c *gin.Context) (client.Deregistered, error) {
	return a.leases.Release(c.Request.Context(), param(c, "id"))
}
