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
	"sync"

	"gaiad/internal/fault"
	"gaiad/internal/modelserver"
	"gaiad/internal/secret"
)

// Prefix is Lemonade's own, as GAIA rebuilds the address from its host and port.
const Prefix = "/api/v1"

// Options connect a Proxy to the daemon.
type Options struct {
	AgentOf func(key string) (id string, found bool)
	Wake    func(context.Context) (modelserver.Endpoint, error)
	Hold    func(name string) (release func()) // keeps Lemonade from an idle stop
}

// Proxy serves the paths below Prefix.
type Proxy struct {
	options Options

	mu      sync.Mutex
	answers map[string]int // by agent
}

// New returns a proxy.
func New(options Options) *Proxy { return &Proxy{options: options, answers: map[string]int{}} }

// Answers is how many times a model has begun to answer an agent.
func (p *Proxy) Answers(agent string) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.answers[agent]
}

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
		return err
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
			if strings.HasSuffix(route, "completions") {
				response.Body = &answerBody{ReadCloser: response.Body, began: func() { p.count(agent) }}
			}
			return nil
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) {
			failure = fault.New(http.StatusBadGateway, "cannot reach the model server at %s: %w", server.BaseURL, err).Fix("run `gaiad doctor`")
		},
	}
	proxy.ServeHTTP(w, r)
	return failure
}

func (p *Proxy) count(agent string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.answers[agent]++
}

// answerBody tells an answer from an error, which Lemonade also sends with status 200.
type answerBody struct {
	io.ReadCloser
	began func() // nil once it has been called
}

func (b *answerBody) Read(buffer []byte) (int, error) {
	n, err := b.ReadCloser.Read(buffer)
	if b.began != nil && bytes.Contains(buffer[:n], []byte(`"choices"`)) {
		b.began()
		b.began = nil
	}
	return n, err
}
