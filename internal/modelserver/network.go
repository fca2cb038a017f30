package modelserver

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"gaiad/internal/outbound"
	"gaiad/internal/secret"
)

// Identity names this daemon in the Via header of what it sends, so that a request which comes back to it is known.
var Identity = "gaiad-" + secret.Random(8)

// GaiadHeader is in the replies of a gaiad's port.
const GaiadHeader = "X-Gaiad"

// Persistent keeps its connections, for a service where each would cost a TLS handshake.
var Persistent = sync.OnceValue(func() http.RoundTripper {
	base := Transport.Local.Clone()
	base.DisableKeepAlives, base.MaxIdleConnsPerHost, base.IdleConnTimeout = false, 64, 30*time.Second
	return outbound.NewPrivateTransport(base)
})

// RoundTrip sends a request that has been made out to the server. It follows no redirect, so the key goes nowhere else.
func (e Endpoint) RoundTrip(request *http.Request) (*http.Response, error) {
	request.Header.Set("User-Agent", UserAgent)
	request.Header.Add("Via", "1.1 "+Identity)
	if e.Key != "" {
		request.Header.Set("Authorization", "Bearer "+e.Key)
	}
	return cmp.Or[http.RoundTripper](e.Via, Transport).RoundTrip(request)
}

// Connect makes a new connection and drops it, which tells a server that is busy from one that is gone.
func (e Endpoint) Connect(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var connected atomic.Bool
	trace := &httptrace.ClientTrace{ConnectDone: func(_, _ string, err error) {
		if err == nil {
			connected.Store(true)
			cancel()
		}
	}}
	request, err := http.NewRequestWithContext(httptrace.WithClientTrace(ctx, trace), http.MethodHead, e.BaseURL, nil)
	if err != nil {
		return err
	}
	response, err := Transport.RoundTrip(request)
	if err == nil {
		return response.Body.Close()
	}
	if connected.Load() {
		return nil
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = errors.New("it takes no connection")
	}
	return e.unreachable(err)
}

// OnOwnNetwork reports whether none of the server's addresses is a public one.
func (e Endpoint) OnOwnNetwork(ctx context.Context) (bool, error) {
	parsed, err := url.Parse(e.BaseURL)
	if err != nil {
		return false, err
	}
	own, err := outbound.IsOwnNetwork(ctx, parsed.Hostname())
	if err != nil {
		return false, e.unreachable(err)
	}
	return own, nil
}
