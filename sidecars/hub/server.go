package hub

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"gaiad/client"
	"gaiad/internal/download"
	"gaiad/internal/fault"
	"gaiad/internal/gaiapkg"
	"gaiad/internal/textfile"
)

const (
	defaultURL = "https://hub.amd-gaia.ai"

	documentIdle  = 10 * time.Second
	documentLimit = 25 * time.Second // GAIA's CLI waits 30 s for the catalog
	artifactIdle  = 30 * time.Second
)

// server is the hub, and the GAIA release that we claim to be there.
type server struct{ base, core string }

func (in *Installer) server() (server, error) {
	release, err := gaiapkg.Release(in.options.Paths)
	base := cmp.Or(strings.TrimSpace(os.Getenv("GAIA_HUB_URL")), defaultURL)
	return server{base: strings.TrimRight(base, "/"), core: release}, err
}

// String is the base URL without any credential.
func (s server) String() string { return download.Source{URL: s.base}.String() }

func (s server) source(path string, idle time.Duration) download.Source {
	return download.Source{URL: joinURL(s.base, path), Idle: idle, Header: http.Header{"X-Gaia-Core-Version": {s.core}}}
}

func joinURL(base, path string) string {
	return strings.TrimRight(base, "/") + (&url.URL{Path: "/" + strings.TrimLeft(path, "/")}).EscapedPath()
}

func (s server) document(ctx context.Context, path string) ([]byte, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, documentLimit, errors.New("the hub took more than "+documentLimit.String()))
	defer cancel()
	text, err := download.Bytes(ctx, s.source(path, documentIdle), textfile.MaxSize)
	if err != nil {
		return nil, err
	}
	return textfile.ToUTF8(path, text)
}

const unreachableFix = "check the network, and GAIA_HUB_URL in the daemon's environment"

func (s server) manifest(ctx context.Context, id string) (manifest, error) {
	text, err := s.document(ctx, "agents/"+id+"/manifest.json")
	switch {
	case ctx.Err() != nil:
		return manifest{}, context.Cause(ctx)
	case errors.Is(err, download.StatusError(http.StatusNotFound)):
		return manifest{}, fault.New(http.StatusBadGateway, "the hub at %s has no manifest for %s", s, id).
			Fix("`gaiad hub list` shows what it offers")
	case err != nil:
		return manifest{}, fault.New(http.StatusBadGateway, "the hub is unreachable: %w", err).Fix(unreachableFix).OfKind(client.KindUnreachable)
	}
	m, err := parseManifest(text)
	if err != nil {
		return m, fault.New(http.StatusBadGateway, "the hub at %s has no usable manifest for %s: %w", s, id, err).Fix("try again later")
	}
	return m, nil
}
