package client

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// OpenAIStatus describes the OpenAI-compatible port.
type OpenAIStatus struct {
	Enabled      bool   `json:"enabled"`
	Listening    bool   `json:"listening"`
	Port         int    `json:"port,omitempty"`
	BaseURL      string `json:"base_url,omitempty"` // what an app is given; set while the port is enabled
	Problem      string `json:"problem,omitempty"`  // why the port is not as the settings ask, and the fix
	OpenRequests int    `json:"open_requests"`

	NetworkURL string `json:"network_url,omitempty"` // the address beyond loopback, if one is set
	Warning    string `json:"warning,omitempty"`     // that this address has no TLS
	OllamaURL  string `json:"ollama_url,omitempty"`  // where gaiad stands in for Ollama
}

// OpenAIEnable is the body that opens the port.
type OpenAIEnable struct {
	Port int `json:"port,omitempty"` // 0 for the last one used, or else a free one

	// Listen is an IP address to serve besides loopback, or 127.0.0.1 for none. Unless it is empty,
	// it replaces the saved one, and the two files replace the saved ones.
	Listen  string `json:"listen,omitempty"`
	TLSCert string `json:"tls_cert,omitempty"` // the absolute path of a PEM file
	TLSKey  string `json:"tls_key,omitempty"`

	Ollama *bool `json:"ollama,omitempty"` // also stand in for Ollama on its port; absent leaves that as it is
}

// KeyScope is what a key opens on the OpenAI-compatible port.
type KeyScope string

// The scopes.
const (
	ScopeInference KeyScope = "inference" // the routes under /v1
	ScopeMetrics   KeyScope = "metrics"   // GET /metrics
)

// Allowance is what a caller may use. The zero value allows the models that are on this machine or on its owner's network.
type Allowance struct {
	Cloud    bool     `json:"cloud,omitempty"`    // use a cloud provider's models
	Download bool     `json:"download,omitempty"` // have a missing model downloaded
	Servers  []string `json:"servers,omitempty"`  // use these added servers, wherever they are; * is all
	Models   []string `json:"models,omitempty"`   // use no models and aliases but these; a final * stands for any text
}

func (a Allowance) String() string {
	parts := []string{"local models"}
	if len(a.Models) > 0 {
		parts[0] = "only " + strings.Join(a.Models, " ")
	}
	if a.Cloud {
		parts = append(parts, "cloud")
	}
	if a.Download {
		parts = append(parts, "download")
	}
	return strings.Join(append(parts, a.Servers...), ", ")
}

// AllowanceChange grants or withdraws parts of an Allowance. A field that is nil stays as it is.
type AllowanceChange struct {
	Cloud    *bool `json:"cloud,omitempty"`
	Download *bool `json:"download,omitempty"`

	Servers map[string]bool `json:"servers,omitempty"` // by name
}

// Apply returns an allowance with the change made.
func (c AllowanceChange) Apply(to Allowance) Allowance {
	to.Cloud, to.Download = *cmp.Or(c.Cloud, &to.Cloud), *cmp.Or(c.Download, &to.Download)
	servers := slices.Concat(to.Servers, slices.Collect(maps.Keys(c.Servers)))
	to.Servers = nil
	for _, name := range slices.Compact(slices.Sorted(slices.Values(servers))) {
		if allowed, changed := c.Servers[name]; allowed || !changed {
			to.Servers = append(to.Servers, name)
		}
	}
	return to
}

// OpenAIKeyRequest asks for a key.
type OpenAIKeyRequest struct {
	Name     string   `json:"name"`
	Scope    KeyScope `json:"scope,omitempty"`    // ScopeInference if empty
	Priority Priority `json:"priority,omitempty"` // Interactive if empty; a metrics key has none

	NoInterrupt bool      `json:"no_interrupt,omitempty"` // its background requests always run to their end
	NoSave      bool      `json:"no_save,omitempty"`      // its prompts are never written to disk
	Allowed     Allowance `json:"allowed,omitzero"`
}

// OpenAIKey describes a key, without its secret.
type OpenAIKey struct {
	Name      string   `json:"name"`
	Scope     KeyScope `json:"scope"`
	Priority  Priority `json:"priority,omitempty"`
	CreatedAt float64  `json:"created_at"`

	NoInterrupt bool      `json:"no_interrupt,omitempty"`
	NoSave      bool      `json:"no_save,omitempty"`
	Allowed     Allowance `json:"allowed,omitzero"`
}

// NewOpenAIKey is a key with its secret, which is given out this once.
type NewOpenAIKey struct {
	OpenAIKey
	Key string `json:"key"`
}

// OpenAIKeys lists the keys, oldest first.
type OpenAIKeys struct {
	Keys  []OpenAIKey `json:"keys"`
	Usage []TokenUse  `json:"usage"`
}

const openAIPath = hostV1 + "/openai"

// OpenAIStatus describes the OpenAI-compatible port.
func (c *Client) OpenAIStatus(ctx context.Context) (OpenAIStatus, error) {
	return call[OpenAIStatus](ctx, c, http.MethodGet, openAIPath, nil)
}

// EnableOpenAI opens the port, now and at every start. If it is taken, the error has status 409 and nothing changes.
func (c *Client) EnableOpenAI(ctx context.Context, request OpenAIEnable) (OpenAIStatus, error) {
	return call[OpenAIStatus](ctx, c, http.MethodPost, openAIPath+"/enable", request)
}

// DisableOpenAI closes the port. Its number and the keys are kept.
func (c *Client) DisableOpenAI(ctx context.Context) (OpenAIStatus, error) {
	return call[OpenAIStatus](ctx, c, http.MethodPost, openAIPath+"/disable", nil)
}

// CreateOpenAIKey makes a key for the port.
func (c *Client) CreateOpenAIKey(ctx context.Context, request OpenAIKeyRequest) (NewOpenAIKey, error) {
	return call[NewOpenAIKey](ctx, c, http.MethodPost, openAIPath+"/keys", request)
}

// OpenAIKeys lists the port's keys.
func (c *Client) OpenAIKeys(ctx context.Context) (OpenAIKeys, error) {
	return call[OpenAIKeys](ctx, c, http.MethodGet, openAIPath+"/keys", nil)
}

// ChangeAllowance changes what a key may do at the owner's cost.
func (c *Client) ChangeAllowance(ctx context.Context, name string, change AllowanceChange) (OpenAIKey, error) {
	return call[OpenAIKey](ctx, c, http.MethodPost, openAIPath+"/keys/"+url.PathEscape(name)+"/allowance", change)
}

// RevokeOpenAIKey deletes a key, and ends its requests.
func (c *Client) RevokeOpenAIKey(ctx context.Context, name string) (OpenAIKey, error) {
	return call[OpenAIKey](ctx, c, http.MethodDelete, openAIPath+"/keys/"+url.PathEscape(name), nil)
}
