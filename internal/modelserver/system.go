package modelserver

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"time"
)

const probeLimit = 5 * time.Second // the server may be across a network

// Probe passes a Lemonade that is healthy, or alive but too busy to say.
func (e Endpoint) Probe(ctx context.Context) error {
	err := e.Within(ctx, probeLimit, http.MethodGet, "/health", new(json.RawMessage))
	if errors.Is(err, context.DeadlineExceeded) && e.Live(ctx, probeLimit) {
		return nil
	}
	return err
}

// Live reports whether a Lemonade answers the one route that its work never blocks.
func (e Endpoint) Live(ctx context.Context, limit time.Duration) bool {
	address, _ := url.Parse(e.BaseURL)
	e.BaseURL = address.Scheme + "://" + address.Host
	return e.Within(ctx, limit, http.MethodGet, "/live", nil) == nil
}
