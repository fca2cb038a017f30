package daemon

import (
	"net/http"
	"strings"
	"unicode"

	"github.com/gin-gonic/gin"

	"gaiad/client"
	"gaiad/daemon/gateway"
	"gaiad/daemon/models"
	"gaiad/internal/fault"
)

const maxServerKey, maxParallel = 8192, 65536

type serverAPI struct {
	models *models.Manager
	port   *gateway.Port
}

func (a serverAPI) routes() []route {
	return []route{
		{http.MethodGet, "/servers", hostOnly, daemonToken, reply(a.list)},
		{http.MethodPost, "/servers", hostOnly, daemonToken, replyWith(http.StatusCreated, withBody(a.models.AddServer, checkNewServer))},
		{http.MethodDelete, "/servers/:name", hostOnly, daemonToken, reply(a.remove)},
	}
}

func (a serverAPI) list(c *gin.Context) (client.Servers, error) {
	main := make(chan []client.Server, 1)
	ctx := c.Request.Context()
	go func() { main <- a.models.MainServer(ctx) }()
	added, err := a.models.Servers(ctx, 0, true)
	return client.Servers{Servers: append(append([]client.Server{}, <-main...), added...)}, err
}

func (a serverAPI) remove(c *gin.Context) (none client.Server, err error) {
	name := param(c, "name")
	if err := a.port.WithdrawServer(name); err != nil {
		return none, err
	}
	return a.models.RemoveServer(c.Request.Context(), name)
}

func checkNewServer(server *client.NewServer) error {
	if len(server.APIKey) > maxServerKey || strings.ContainsFunc(server.APIKey, unicode.IsControl) {
		return fault.New(http.StatusUnprocessableEntity, `"api_key" must be one line of text, of at most %d bytes`, maxServerKey)
	}
	if server.Parallel < 0 || server.Parallel > maxParallel {
		return fault.New(http.StatusUnprocessableEntity, `"parallel" must be from 0 to %d`, maxParallel)
	}
	return nil
}
