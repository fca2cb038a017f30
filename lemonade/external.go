package lemonade

import (
	"context"
	"encoding/json"
	"net/http"

	"gaiad/client"
	"gaiad/internal/modelserver"
)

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
	case s.noneInstalled():
		system, found := modelserver.System(ctx, s.paths)
		if !found {
			return ready, errNotInstalled()
		}
		ready.BaseURL = system.BaseURL
		return ready, nil
	}
	own, err := s.Ensure(ctx, "a client needs a model server")
	ready.BaseURL, ready.Supervised, ready.PID = own.BaseURL, true, &own.PID
	if own.Started {
		ready.Status = "started"
	}
	return ready, err
}

func (s *Server) probeExternal(ctx context.Context) error {
	server, err := modelserver.Locate(s.paths)
	if err != nil {
		return err
	}
	err = server.Probe(ctx)
	if modelserver.RefusalStatus(err) == http.StatusNotFound {
		err = server.Within(ctx, probeTimeout, http.MethodGet, "/models", new(json.RawMessage)) // it is not a Lemonade
	}
	switch {
	case err == nil:
		return nil
	case modelserver.RefusalStatus(err) == http.StatusUnauthorized:
		return unavailable("the model server at %s refused the key", server.BaseURL).Fix("check LEMONADE_API_KEY or the stored key")
	}
	return unavailable("the external model server is not ready: %w", err).Fix("start it yourself, as gaiad starts only GAIA's own")
}
