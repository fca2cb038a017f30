package daemon

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"gaiad/client"
	"gaiad/internal/fault"
)

func (d *daemon) openAIRoutes() []route {
	return []route{
		{http.MethodGet, "/openai", hostOnly, daemonToken, reply(d.showOpenAIPort)},
		{http.MethodPost, "/openai/enable", hostOnly, daemonToken, reply(d.openOpenAIPort)},
		{http.MethodPost, "/openai/disable", hostOnly, daemonToken, reply(d.closeOpenAIPort)},
		{http.MethodGet, "/openai/keys", hostOnly, daemonToken, reply(d.listOpenAIKeys)},
		{http.MethodPost, "/openai/keys", hostOnly, daemonToken, replyWith(http.StatusCreated, d.createOpenAIKey)},
		{http.MethodDelete, "/openai/keys/:name", hostOnly, daemonToken, reply(d.revokeOpenAIKey)},
	}
}

func (d *daemon) showOpenAIPort(*gin.Context) (client.OpenAIStatus, error) {
	state, unreadable := d.openAIState()
	if unreadable != nil {
		state.Problem = unreadable.Error()
	}
	return state, nil
}

func (d *daemon) openOpenAIPort(c *gin.Context) (client.OpenAIStatus, error) {
	request, err := decode[client.OpenAIEnable](c)
	if err == nil && (request.Port < 0 || request.Port > 65535) {
		err = fault.New(http.StatusUnprocessableEntity, `"port" must be from 1 to 65535`)
	}
	if err == nil {
		err = d.enableOpenAI(request.Port)
	}
	state, _ := d.openAIState()
	return state, err
}

func (d *daemon) closeOpenAIPort(*gin.Context) (client.OpenAIStatus, error) {
	err := d.disableOpenAI()
	state, _ := d.openAIState()
	return state, err
}

func (d *daemon) listOpenAIKeys(*gin.Context) (client.OpenAIKeys, error) {
	return d.openAI.handler.Keys()
}

func (d *daemon) createOpenAIKey(c *gin.Context) (client.NewOpenAIKey, error) {
	request, err := decode[client.OpenAIKeyRequest](c)
	if err != nil {
		return client.NewOpenAIKey{}, err
	}
	return d.openAI.handler.CreateKey(request)
}

func (d *daemon) revokeOpenAIKey(c *gin.Context) (client.OpenAIKey, error) {
	return d.openAI.handler.RevokeKey(param(c, "name"))
}
