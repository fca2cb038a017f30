package daemon

import (
	"net/http"
	"strconv"

	"github.com/gin-gonic/gin"

	"gaiad/client"
	"gaiad/daemon/internal/models"
	"gaiad/internal/fault"
)

const (
	maxModelName   = 512
	maxContextSize = 1 << 24
)

type modelAPI struct{ models *models.Manager }

func (a modelAPI) routes() []route {
	return []route{
		{http.MethodGet, "/models", hostOnly, daemonToken, reply(a.list)},
		{http.MethodPost, "/models/load", hostOnly, daemonToken, reply(a.load)},
		{http.MethodPost, "/models/unload", hostOnly, daemonToken, reply(a.unload)},
	}
}

func (a modelAPI) list(c *gin.Context) (list client.Models, err error) {
	all, err := strconv.ParseBool(c.DefaultQuery("all", "false"))
	if err != nil {
		return list, fault.New(http.StatusUnprocessableEntity, "all must be true or false")
	}
	list.Models, err = a.models.List(c.Request.Context(), all)
	return list, err
}

func (a modelAPI) load(c *gin.Context) (none client.Model, err error) {
	request, err := decode[client.LoadRequest](c)
	switch {
	case err != nil:
		return none, err
	case request.Model == "" || len(request.Model) > maxModelName:
		return none, fault.New(http.StatusUnprocessableEntity, `"model" must be a model's name, of 1 to %d bytes`, maxModelName)
	case request.ContextSize < 0 || request.ContextSize > maxContextSize:
		return none, fault.New(http.StatusUnprocessableEntity, `"ctx_size" must be from 1 to %d`, maxContextSize)
	}
	return a.models.Load(c.Request.Context(), request, client.Interactive, clientAsked)
}

func (a modelAPI) unload(c *gin.Context) (none client.ModelsReleased, err error) {
	request, err := decode[client.UnloadRequest](c)
	switch {
	case err != nil:
		return none, err
	case len(request.Model) > maxModelName:
		return none, fault.New(http.StatusUnprocessableEntity, `"model" must be at most %d bytes`, maxModelName)
	}
	return a.models.Unload(c.Request.Context(), request.Model, clientAsked)
}
