package client

import (
	"context"
	"net/http"
	"net/url"
)

// ServerKind is the program that an added server runs, as far as that changes how gaiad calls it.
type ServerKind string

// The kinds.
const (
	ServerLemonade ServerKind = "lemonade"
	ServerLlamaCpp ServerKind = "llama-server"
	ServerGaiad    ServerKind = "gaiad"
	ServerOther    ServerKind = "openai-compatible"
)

// ServerState is how a server answered when it was last asked.
type ServerState string

// The states.
const (
	ServerUp       ServerState = "up"
	ServerBusy     ServerState = "busy" // alive, but it did not answer in time
	ServerDown     ServerState = "down"
	ServerRefusing ServerState = "refusing" // the key
	ServerUnknown  ServerState = "unknown"  // it has yet to answer
)

// Server is a model server that gaiad only routes to.
type Server struct {
	Name       string      `json:"name"` // its models are NAME/MODEL; empty for the one that takes the place of GAIA's Lemonade
	URL        string      `json:"url"`
	Kind       ServerKind  `json:"kind,omitempty"`
	State      ServerState `json:"state"`
	Problem    *Problem    `json:"problem,omitempty"`
	Models     int         `json:"models"`
	OwnNetwork bool        `json:"own_network"` // so every key may use it
	Waiting    int         `json:"waiting"`     // requests in its queue
}

// Servers lists them in the order in which they were added.
type Servers struct {
	Servers []Server `json:"servers"`
}

// NewServer asks for a server to be added.
type NewServer struct {
	Name     string `json:"name"`
	URL      string `json:"url"`                // HOST:PORT will do
	APIKey   string `json:"api_key,omitempty"`  // is kept in the credential store
	Parallel int    `json:"parallel,omitempty"` // requests that go to it at once; 0 for what it says, or else no limit
}

// Servers asks each server how it is, which takes up to two seconds if one is down.
func (c *Client) Servers(ctx context.Context) (Servers, error) {
	return call[Servers](ctx, c, http.MethodGet, hostV1+"/servers", nil)
}

// AddServer saves a server once it has listed its models.
func (c *Client) AddServer(ctx context.Context, server NewServer) (Server, error) {
	return call[Server](ctx, c, http.MethodPost, hostV1+"/servers", server)
}

// RemoveServer forgets a server, its key, and every choice that names it.
func (c *Client) RemoveServer(ctx context.Context, name string) (Server, error) {
	return call[Server](ctx, c, http.MethodDelete, hostV1+"/servers/"+url.PathEscape(name), nil)
}
