package client

import (
	"context"
	"net/http"
)

// AppKeyRequest asks for the key of an app that gaiad launches or sets up.
type AppKeyRequest struct {
	App string `json:"app"` // the key's name too, unless that is taken
}

// AppKey is a key whose secret the daemon keeps, and gives out again until it is revoked.
type AppKey struct {
	NewOpenAIKey
	Created bool `json:"created"` // by this request
}

// AppKey returns an app's key, which is made if need be.
func (c *Client) AppKey(ctx context.Context, app string) (AppKey, error) {
	return call[AppKey](ctx, c, http.MethodPost, openAIPath+"/app-keys", AppKeyRequest{app})
}
