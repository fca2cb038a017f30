package lemonade

import (
	"context"
	"encoding/json"
	"net/http"

	"gaiad/client"
	"gaiad/internal/modelserver"
	"gaiad/internal/remedy"
)

// Ready returns whichever server is in use once it answers. It starts none but GAIA's own.
func (s *Server) Ready(ctx context.Context) (client.ServerReady, error) {
	ready := client.ServerReady{Status: "already_running"}
	target, err := InUse(ctx, s.paths)
	if err == nil {
		ready.ContextSize, err = ContextSize(target.Config)
	}
	if err != nil {
		return ready, err
	}
	ready.BaseURL = target.BaseURL
	switch {
	case target.Source == client.SourceSystem: // which has just answered
		return ready, nil
	case target.External():
		return ready, s.probeExternal(ctx, target)
	case s.noneInstalled():
		return ready, errNotInstalled()
	}
	own, err := s.Launch(ctx, client.LaunchRequest{}, "a client needs a model server")
	ready.BaseURL, ready.Supervised, ready.PID = own.BaseURL, true, &own.PID
	if own.Started {
		ready.Status = "started"
	}
	return ready, err
}

func (s *Server) probeExternal(ctx context.Context, target Target) error {
	server, err := target.Locate(s.paths)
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
	return unavailable("the external model server is not ready: %w", err).Fix(remedy.ForExternalServer)
}
