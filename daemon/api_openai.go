package daemon

import (
	"context"
	"net/http"

	"github.com/gin-gonic/gin"

	"gaiad/client"
	"gaiad/daemon/gateway"
	"gaiad/internal/fault"
)

type openAIAPI struct{ port *gateway.Port }

func (a openAIAPI) routes() []route {
	return []route{
		{http.MethodGet, "/openai", hostOnly, daemonToken, reply(a.showOpenAIPort)},
		{http.MethodPost, "/openai/enable", hostOnly, daemonToken, reply(withBody(a.openOpenAIPort))},
		{http.MethodPost, "/openai/disable", hostOnly, daemonToken, reply(a.closeOpenAIPort)},
		{http.MethodGet, "/openai/keys", hostOnly, daemonToken, reply(withNothing(a.port.Keys))},
		{http.MethodPost, "/openai/keys", hostOnly, daemonToken, replyWith(http.StatusCreated, withBody(a.createOpenAIKey))},
		{http.MethodPost, "/openai/keys/:name/allowance", hostOnly, daemonToken, reply(taking(decode, a.changeAllowance))},
		{http.MethodPost, "/openai/app-keys", hostOnly, daemonToken, reply(withBody((&gateway.AppKeys{Port: a.port}).Get))},
		{http.MethodDelete, "/openai/keys/:name", hostOnly, daemonToken, reply(withParam("name", a.port.RevokeKey))},
	}
}

func (a openAIAPI) showOpenAIPort(*gin.Context) (client.OpenAIStatus, error) {
	state, unreadable := a.port.State()
	if unreadable != nil {
		state.Problem = unreadable.Error()
	}
	return state, nil
}

func (a openAIAPI) openOpenAIPort(_ context.Context, request client.OpenAIEnable) (client.OpenAIStatus, error) {
	if request.Port < 0 || request.Port > 65535 {
		return client.OpenAIStatus{}, fault.New(http.StatusUnprocessableEntity, `"port" must be from 1 to 65535`)
	}
	err := a.port.Enable(request)
	state, _ := a.port.State()
	return state, err
}

func (a openAIAPI) closeOpenAIPort(*gin.Context) (client.OpenAIStatus, error) {
	err := a.port.Disable()
	state, _ := a.port.State()
	return state, err
}

func (a openAIAPI) createOpenAIKey(_ context.Context, request client.OpenAIKeyRequest) (client.NewOpenAIKey, error) {
	return a.port.CreateKey(request)
}

func (a openAIAPI) changeAllowance(c *gin.Context, change client.AllowanceChange) (client.OpenAIKey, error) {
	return a.port.ChangeAllowance(param(c, "name"), change)
}
