package daemon

import (
	"context"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"gaiad/client"
	"gaiad/lemonade"
)

// gatewayProvider is the provider that the gateway routes stand for.
const gatewayProvider = "amd"

const deliveryWait = 5 * time.Second

func (d *daemon) keyRoutes() []route {
	return []route{
		{http.MethodPost, "/gateway/token", both, daemonToken, reply(d.rememberGatewayToken)},
		{http.MethodDelete, "/gateway/token", both, daemonToken, reply(d.forgetKey)},
		{http.MethodPost, "/gateway/authenticate", both, daemonToken, reply(d.authenticateProvider)},
		{http.MethodPost, "/providers/:provider/key", both, daemonToken, reply(d.rememberProviderKey)},
		{http.MethodDelete, "/providers/:provider/key", both, daemonToken, reply(d.forgetKey)},
		{http.MethodPost, "/providers/:provider/authenticate", both, daemonToken, reply(d.authenticateProvider)},
	}
}

func (d *daemon) providerKeys() lemonade.Keys { return lemonade.Keys{Paths: d.paths, Events: d.events} }

// handBackKeys gives the stored provider keys to a Lemonade that has just started or been taken over.
func (d *daemon) handBackKeys(ctx context.Context) {
	d.deliver(func() { d.providerKeys().HandBack(ctx) })
}

// deliver gives a new process its secrets. After deliveryWait it returns and lets that go on,
// since a locked store waits for a password for longer than GAIA's clients wait for an ensure.
func (d *daemon) deliver(give func()) {
	done := make(chan struct{})
	d.deliveries.Go(func() {
		defer close(done)
		give()
	})
	select {
	case <-done:
	case <-time.After(deliveryWait):
	}
}

func providerOf(c *gin.Context) string {
	if _, named := c.Params.Get("provider"); named {
		return param(c, "provider")
	}
	return gatewayProvider
}

func (d *daemon) rememberGatewayToken(c *gin.Context) (client.KeyRemembered, error) {
	request, err := decode[client.GatewayToken](c)
	if err != nil {
		return client.KeyRemembered{}, err
	}
	return d.rememberKey(c, request.Token)
}

func (d *daemon) rememberProviderKey(c *gin.Context) (client.KeyRemembered, error) {
	request, err := decode[client.ProviderKey](c)
	if err != nil {
		return client.KeyRemembered{}, err
	}
	return d.rememberKey(c, request.Key)
}

func (d *daemon) rememberKey(c *gin.Context, key string) (client.KeyRemembered, error) {
	ctx, done := d.untilStop(c)
	defer done()
	return client.KeyRemembered{Remembered: true}, d.providerKeys().Remember(ctx, providerOf(c), key)
}

func (d *daemon) forgetKey(c *gin.Context) (client.KeyRemoved, error) {
	ctx, done := d.untilStop(c)
	defer done()
	removed, err := d.providerKeys().Forget(ctx, providerOf(c))
	return client.KeyRemoved{Removed: removed}, err
}

func (d *daemon) authenticateProvider(c *gin.Context) (client.KeyAuthenticated, error) {
	ctx, done := d.untilStop(c)
	defer done()
	works, err := d.providerKeys().Authenticate(ctx, providerOf(c), func(context.Context) error {
		_, err := d.ensureLemonade(c)
		return err
	})
	return client.KeyAuthenticated{Authenticated: works}, err
}
