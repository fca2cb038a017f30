package daemon

import (
	"context"
	"net/http"

	"github.com/gin-gonic/gin"

	"gaiad/client"
	"gaiad/daemon/models"
	"gaiad/lemonade"
)

// gatewayProvider is the provider that the gateway routes stand for.
const gatewayProvider = "amd"

type keyAPI struct {
	keys   lemonade.Keys
	models *models.Manager
}

func (a keyAPI) routes() []route {
	return []route{
		{http.MethodPost, "/gateway/token", both, daemonToken, reply(taking(decode, a.rememberGatewayToken))},
		{http.MethodDelete, "/gateway/token", both, daemonToken, reply(a.forgetKey)},
		{http.MethodPost, "/gateway/authenticate", both, daemonToken, reply(a.authenticateProvider)},
		{http.MethodPost, "/providers/:provider/key", both, daemonToken, reply(taking(decode, a.rememberProviderKey))},
		{http.MethodDelete, "/providers/:provider/key", both, daemonToken, reply(a.forgetKey)},
		{http.MethodPost, "/providers/:provider/authenticate", both, daemonToken, reply(a.authenticateProvider)},
	}
}

func providerOf(c *gin.Context) string {
	if _, named := c.Params.Get("provider"); named {
		return param(c, "provider")
	}
	return gatewayProvider
}

func (a keyAPI) rememberGatewayToken(c *gin.Context, request client.GatewayToken) (client.KeyRemembered, error) {
	return a.rememberKey(c, request.Token)
}

func (a keyAPI) rememberProviderKey(c *gin.Context, request client.ProviderKey) (client.KeyRemembered, error) {
	return a.rememberKey(c, request.Key)
}

func (a keyAPI) rememberKey(c *gin.Context, key string) (client.KeyRemembered, error) {
	err := a.keys.Remember(c.Request.Context(), providerOf(c), key)
	return client.KeyRemembered{Remembered: true}, err
}

func (a keyAPI) forgetKey(c *gin.Context) (client.KeyRemoved, error) {
	removed, err := a.keys.Forget(c.Request.Context(), providerOf(c))
	return client.KeyRemoved{Removed: removed}, err
}

func (a keyAPI) authenticateProvider(c *gin.Context) (client.KeyAuthenticated, error) {
	ctx := c.Request.Context()
	works, err := a.keys.Authenticate(ctx, providerOf(c), func(ctx context.Context) error {
		_, err := a.models.EnsureOwn(ctx, client.LaunchRequest{}, clientAsked)
		return err
	})
	return client.KeyAuthenticated{Authenticated: works}, err
}
