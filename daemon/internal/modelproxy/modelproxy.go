// Package modelproxy is the model server as seen by agents that read its address and key only once,
// from LEMONADE_BASE_URL and LEMONADE_API_KEY. They are given the daemon's address, so the two stay
// right when Lemonade stops, restarts with a new key, or is replaced by an external server.
//
// It takes no turn in the model slot, since these agents take their own.
package modelproxy

import (
	"bytes"
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"path"
	"strings"

	"gaiad/internal/fault"
	"gaiad/internal/modelserver"
	"gaiad/internal/secret"
)

// Prefix is Lemonade's own, as GAIA rebuilds the address from its host and port.
const Prefix = "/api/v1"

const maxChat = 256 << 20

// Options connect a Proxy to the daemon.
type Options struct {
	AgentOf func(key string) (id string, found bool)
	Wake    func(context.Context) (modelserver.Endpoint, error)
	Hold    func(name string) (release func())             // keeps Lemonade from an idle stop
	Ended   func(agent string, isStep bool, failure error) // is told of each chat, and of whatever keeps an agent from one
}

// Proxy serves the paths below Prefix.
type Proxy struct {
	options Options
}

// New returns a proxy.
func New(options Options) *Proxy { return &Proxy{options: options} }

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := p.forward(w, r); err != nil {
		fault.Write(w, err)
	}
}

func (p *Proxy) forward(w http.ResponseWriter, r *http.Request) error {
	agent, found := p.options.AgentOf(secret.Bearer(r))
	if !found {
		return fault.New(http.StatusUnauthorized, "this path is for agents that gaiad has started").Fix("send LEMONADE_API_KEY as a Bearer token")
	}
	route, below := strings.CutPrefix(path.Clean(r.URL.Path), Prefix+"/")
	if !below {
		return fault.New(http.StatusNotFound, "%s", http.StatusText(http.StatusNotFound))
	}
	release := p.options.Hold("the agent " + agent)
	defer release()
	server, err := p.options.Wake(r.Context())
	if err != nil {
		p.failed(r, agent, err)
		return err
	}
	chats, isStep := strings.HasSuffix(route, "completions"), false
	if chats {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxChat))
		if err != nil {
			return fault.New(http.StatusBadRequest, "cannot read a request of up to %d MiB: %w", maxChat>>20, err)
		}
		r.Body, isStep = io.NopCloser(bytes.NewReader(body)), modelserver.OffersTools(body)
	}
	target, err := url.Parse(server.BaseURL)
	if err != nil {
		return err
	}
	target.Path, target.RawPath, target.RawQuery = target.Path+"/"+route, "", r.URL.RawQuery

	var failure error
	proxy := httputil.ReverseProxy{
		Transport: modelserver.Transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(request *httputil.ProxyRequest) {
			request.Out.URL, request.Out.Host = target, ""
			request.Out.Header.Del("Accept-Encoding")
			request.Out.Header.Del("Authorization")
			if server.Key != "" {
				request.Out.Header.Set("Authorization", "Bearer "+server.Key)
			}
		},
		ModifyResponse: func(response *http.Response) error {
			if chats || (route == "load" && response.StatusCode >= http.StatusBadRequest) {
				server.WatchOutcome(response, func(failure error) { p.options.Ended(agent, isStep || !chats, failure) })
			}
			return nil
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) {
			failure = fault.New(http.StatusBadGateway, "cannot reach the model server at %s: %w", server.BaseURL, err).Fix("run `gaiad doctor`")
			if chats || route == "load" {
				p.failed(r, agent, failure)
			}
		},
	}
	proxy.ServeHTTP(w, r)
	return failure
}

// failed passes over a request that the agent itself gave up.
func (p *Proxy) failed(r *http.Request, agent string, failure error) {
	if r.Context().Err() == nil {
		p.options.Ended(agent, true, failure)
	}
}
