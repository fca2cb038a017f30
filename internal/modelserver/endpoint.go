// Package modelserver makes typed calls to one model server: GAIA's Lemonade, or any other that speaks OpenAI's API.
package modelserver

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"time"

	"gaiad/internal/loopback"
	"gaiad/internal/outbound"
)

// maxReply bounds a reply that is read whole.
const maxReply = 16 << 20

// Endpoint is a model server's address and key.
type Endpoint struct {
	BaseURL  string // with the API prefix, as in http://127.0.0.1:13305/api/v1
	Key      string
	External bool // it is someone else's, and so never started, changed or stopped

	Via http.RoundTripper // nil for Transport
}

// Transport reaches a model server, on this machine or elsewhere.
var Transport = newTransport()

func newTransport() *outbound.Transport {
	base := loopback.NewTransport()
	base.TLSHandshakeTimeout = 10 * time.Second
	base.DisableKeepAlives = true // Lemonade and llama-server close a connection after a stream, though they say keep-alive
	return outbound.NewPrivateTransport(base)
}

// ErrUnreachable means that the server gave no reply at all.
var ErrUnreachable = errors.New("cannot reach the model server")

// Open sends body as JSON, unless it is nil, to a path below the base URL. The caller closes the reply.
func (e Endpoint) Open(ctx context.Context, method, path string, body any) (*http.Response, error) {
	return e.open(ctx, method, path, nil, body)
}

func (e Endpoint) open(ctx context.Context, method, path string, header http.Header, body any) (*http.Response, error) {
	var encoded []byte
	if body != nil {
		var err error
		encoded, err = json.Marshal(body)
		if err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, e.BaseURL+path, bytes.NewReader(encoded))
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, header)
	request.Header.Set("Content-Type", "application/json")
	response, err := e.RoundTrip(request)
	if err != nil {
		return nil, e.unreachable(err)
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response, nil
	}
	defer response.Body.Close()
	raw, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	refusal := e.RefusalIn(raw, "the model server answered "+response.Status)
	refusal.Status = response.StatusCode
	return nil, refusal
}

// Call is Open for a JSON reply, which it decodes into reply unless that is nil.
func (e Endpoint) Call(ctx context.Context, method, path string, body, reply any) (err error) {
	var raw []byte
	if method == http.MethodGet && blockingRoutes[path] {
		raw, err = question{e, path}.ask(ctx)
	} else {
		raw, err = e.read(ctx, method, path, body)
	}
	if err != nil || reply == nil {
		return err
	}
	if err := json.Unmarshal(raw, reply); err != nil {
		return e.unreadable(path, err)
	}
	return nil
}

func (e Endpoint) read(ctx context.Context, method, path string, body any) ([]byte, error) {
	response, err := e.Open(ctx, method, path, body)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	raw, err := io.ReadAll(io.LimitReader(response.Body, maxReply))
	if refusal := e.ErrorIn(raw); refusal != nil && e.External {
		refusal.Status = cmp.Or(refusal.Status, http.StatusNotFound) // LM Studio answers an unknown route with 200
		return nil, refusal
	}
	if err != nil {
		return nil, e.unreadable(path, err)
	}
	return raw, nil
}

func (e Endpoint) unreadable(path string, cause error) error {
	return fmt.Errorf("cannot read the reply of %s%s: %w", e.BaseURL, path, cause)
}

// Within is Call without a body, and with a time limit.
func (e Endpoint) Within(ctx context.Context, limit time.Duration, method, path string, reply any) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return e.Call(ctx, method, path, nil, reply)
}

// UserAgent marks gaiad's own calls. The lasting address refuses them, so no gaiad takes it for a Lemonade.
const UserAgent = "gaiad"
