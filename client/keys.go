package client

import (
	"context"
	"net/http"
	"net/url"
)

// ProviderKey is the body that stores a cloud provider's key.
type ProviderKey struct {
	Key string `json:"key"`
}

// GatewayToken is ProviderKey for the gateway routes, which stand for the provider amd.
type GatewayToken struct {
	Token string `json:"token"`
}

// KeyRemembered is the reply to storing a key.
type KeyRemembered struct {
	Remembered bool `json:"remembered"`
}

// KeyRemoved says whether there was a key to remove.
type KeyRemoved struct {
	Removed bool `json:"removed"`
}

// KeyAuthenticated says whether a provider's models can be used.
type KeyAuthenticated struct {
	Authenticated bool `json:"authenticated"`
}

func providerPath(provider string) string { return daemonV1 + "/providers/" + url.PathEscape(provider) }

// RememberKey keeps a provider's key in the credential store, for every later start of Lemonade.
func (c *Client) RememberKey(ctx context.Context, provider, key string) error {
	_, err := call[KeyRemembered](ctx, c, http.MethodPost, providerPath(provider)+"/key", ProviderKey{key})
	return err
}

// ForgetKey removes a provider's key, and reports whether there was one.
func (c *Client) ForgetKey(ctx context.Context, provider string) (bool, error) {
	reply, err := call[KeyRemoved](ctx, c, http.MethodDelete, providerPath(provider)+"/key", nil)
	return reply.Removed, err
}

// AuthenticateProvider gives Lemonade the stored key if it has none, and reports whether the provider works.
func (c *Client) AuthenticateProvider(ctx context.Context, provider string) (bool, error) {
	reply, err := call[KeyAuthenticated](ctx, c, http.MethodPost, providerPath(provider)+"/authenticate", nil)
	return reply.Authenticated, err
}
