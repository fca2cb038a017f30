package daemon

import (
	"context"
	"net/http"

	"github.com/gin-gonic/gin"

	"gaiad/client"
	"gaiad/daemon/models"
)

type cacheAPI struct {
	models     *models.Manager
	background func(func(context.Context))
}

func (a cacheAPI) routes() []route {
	return []route{
		{http.MethodGet, "/cache", hostOnly, daemonToken, reply(a.show)},
		{http.MethodDelete, "/cache", hostOnly, daemonToken, reply(a.clear)},
		{http.MethodPost, "/cache/ahead", hostOnly, daemonToken, reply(a.readAhead)},
	}
}

func (a cacheAPI) show(*gin.Context) (client.Cache, error) { return a.models.Cache.Status(), nil }

func (a cacheAPI) clear(c *gin.Context) (client.CacheCleared, error) {
	if owner := c.Query("owner"); owner != "" {
		return a.models.Cache.Forget(owner)
	}
	return a.models.Cache.Clear()
}

func (a cacheAPI) readAhead(c *gin.Context) (client.ReadingAhead, error) {
	return client.ReadingAhead{Model: a.begin(c.Query("owner"), c.Query("model"))}, nil
}

// begin reads ahead for an owner, and returns the model, or "" if there is nothing to read.
func (a cacheAPI) begin(owner, wanted string) string {
	model := a.models.Cache.LastModel(owner, wanted)
	if model != "" {
		a.background(func(ctx context.Context) { a.models.ReadAhead(ctx, model, owner) })
	}
	return model
}
