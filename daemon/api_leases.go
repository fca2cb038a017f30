package daemon

import (
	"net/http"
	"regexp"

	"github.com/gin-gonic/gin"

	"gaiad/client"
	"gaiad/internal/fault"
)

func (d *daemon) clientRoutes() []route {
	return []route{
		{http.MethodPost, "/lemonade/clients", both, daemonToken, reply(d.registerClient)},
		{http.MethodGet, "/lemonade/clients", both, daemonToken, reply(d.listClients)},
		{http.MethodDelete, "/lemonade/clients/:id", both, daemonToken, reply(d.releaseClient)},
	}
}

var clientID = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

func (d *daemon) registerClient(c *gin.Context) (none client.Registered, err error) {
	body, err := decode[struct {
		Kind     *string `json:"kind"`
		PIDs     []int   `json:"pids"`
		Name     string  `json:"name"`
		ClientID *string `json:"client_id"`
	}](c)
	if err != nil {
		return none, err
	}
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
	registered, err := d.leases.Register(request)
	if registered.Added {
		_ = d.lemonade.EnsureSoon("a client took a lease on it") // a lease is good without a server of ours
	}
	return registered, err
}

func (d *daemon) listClients(*gin.Context) (client.Registrants, error) { return d.leases.List(), nil }

func (d *daemon) releaseClient(c *gin.Context) (client.Deregistered, error) {
	return d.leases.Release(c.Request.Context(), param(c, "id"))
}

// hasClients reports whether any client lease counts.
func (d *daemon) hasClients() bool { return d.leases.Count() > 0 }

// idleAgain is called each time busy turns false. It must not block.
func (d *daemon) idleAgain() { d.leases.IdleAgain() }
