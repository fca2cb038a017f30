package lemonade

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"os"
	"time"

	"gaiad/client"
	"gaiad/internal/modelserver"
)

// systemURL is where a Lemonade installed for the whole machine listens.
const systemURL = "http://localhost:13305/api/v1"

// Ready returns whichever server is in use once it answers. It starts none but GAIA's own.
func (s *Server) Ready(ctx context.Context) (client.ServerReady, error) {
	ready := client.ServerReady{Status: "already_running"}
	target, err := modelserver.Choose(s.paths)
	if err == nil {
		ready.ContextSize, err = ContextSize(target.Config)
	}
	if err != nil {
		return ready, err
	}
	switch {
	case target.External():
		ready.BaseURL = target.BaseURL
		return ready, s.probeExternal(ctx)
	case len(Installed(s.paths)) == 0:
		ready.BaseURL = fallbackURL()
		if probeServer(ctx, modelserver.Endpoint{BaseURL: ready.BaseURL, Key: os.Getenv("LEMONADE_API_KEY")}) != nil {
			return ready, errNotInstalled()
		}
		return ready, nil
	}
	own, err := s.Ensure(ctx, "a client needs a model server")
	if ready.BaseURL, ready.Supervised, ready.PID = own.BaseURL, true, &own.PID; own.Started {
		ready.Status = "started"
	}
	return ready, err
}

// fallbackURL is where GAIA's clients turn in a home with no Lemonade: to the one whose env file they
// were given, or else to the machine's.
func fallbackURL() string {
	if os.Getenv("GAIA_LEMONADE_EMBEDDED") != "1" {
		return systemURL
	}
	given, _ := modelserver.NormalizeURL(os.Getenv("LEMONADE_BASE_URL"))
	return cmp.Or(given, systemURL)
}

func (s *Server) probeExternal(ctx context.Context) error {
	server, err := modelserver.Locate(s.paths)
	if err != nil {
		return err
	}
	if err = probeServer(ctx, server); refusalStatus(err) == http.StatusNotFound {
		err = within(ctx, probeTimeout, server, http.MethodGet, "/models", new(json.RawMessage)) // it is not a Lemonade
	}
	switch {
	case err == nil:
		return nil
	case refusalStatus(err) == http.StatusUnauthorized:
		return unavailable("the model server at %s refused the key", server.BaseURL).Fix("check LEMONADE_API_KEY or the stored key")
	}
	return unavailable("the external model server is not ready: %w", err).Fix("start it yourself, as gaiad starts only GAIA's own")
}

// probeServer passes a Lemonade that is healthy, or alive but too busy to say.
func probeServer(ctx context.Context, server modelserver.Endpoint) error {
	const patience = 5 * time.Second // it may be across a network
	err := within(ctx, patience, server, http.MethodGet, "/health", new(json.RawMessage))
	if address, _ := url.Parse(server.BaseURL); errors.Is(err, context.DeadlineExceeded) {
		server.BaseURL = address.Scheme + "://" + address.Host
		if within(ctx, patience, server, http.MethodGet, "/live", nil) == nil {
			return nil
		}
	}
	return err
}
