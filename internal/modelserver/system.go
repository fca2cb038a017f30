package modelserver

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"os"
	"time"
)

const probeLimit = 5 * time.Second // the server may be across a network

// systemLemonade is where a Lemonade that is installed for the whole machine would be.
func systemLemonade() Endpoint {
	address := os.Getenv("GAIA_SYSTEM_LEMONADE_URL")
	if os.Getenv("GAIA_LEMONADE_EMBEDDED") == "1" { // the env file of another home's Lemonade
		address = cmp.Or(os.Getenv("LEMONADE_BASE_URL"), address)
	}
	return Endpoint{BaseURL: systemURL(address), Key: os.Getenv("LEMONADE_API_KEY"), External: true}
}

func systemURL(named string) string {
	address, _ := NormalizeURL(named)
	return cmp.Or(address, "http://localhost:13305/api/v1")
}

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
