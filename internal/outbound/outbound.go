// Package outbound carries the HTTP requests that may leave this machine. It finds proxies and
// certificate authorities where GAIA's Python code does.
package outbound

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"

	"gaiad/internal/loopback"
)

// bundleVariables name PEM files. Go reads the first by itself, but only on Linux.
var bundleVariables = []string{"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}

// Transport is an http.RoundTripper for a server that may be anywhere.
type Transport struct {
	Local *http.Transport // for plain HTTP to this machine
	other func() *http.Transport
}

// NewTransport adds proxies and certificate authorities to base. It reads neither until a request needs them.
func NewTransport(base *http.Transport) *Transport { return newTransport(base, proxyFor) }

// NewPrivateTransport is NewTransport for text that no proxy is to see on its way to a server on the user's own network.
func NewPrivateTransport(base *http.Transport) *Transport {
	return newTransport(base, func(request *http.Request) (*url.URL, error) {
		proxy, err := proxyFor(request)
		if proxy != nil {
			if own, _ := IsOwnNetwork(request.Context(), request.URL.Hostname()); own { // only the proxy may know the name
				return nil, nil
			}
		}
		return proxy, err
	})
}

func newTransport(base *http.Transport, proxy func(*http.Request) (*url.URL, error)) *Transport {
	return &Transport{Local: base, other: sync.OnceValue(func() *http.Transport {
		other := base.Clone()
		other.Proxy, other.TLSClientConfig = proxy, &tls.Config{RootCAs: authorities().pool}
		return other
	})}
}

// OneShot is for occasional calls. It keeps no connection open, and leaves bodies as they are.
var OneShot = NewTransport(&http.Transport{DisableKeepAlives: true, DisableCompression: true, ForceAttemptHTTP2: true})

// RoundTrip sends one request.
func (t *Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme == "http" && loopback.IsHost(request.URL.Host) {
		return t.Local.RoundTrip(request)
	}
	response, err := t.other().RoundTrip(request)
	if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); unknown {
		err = fmt.Errorf("%w (%sto trust a private authority, name its PEM file in SSL_CERT_FILE)", err, authorities().unusable)
	}
	return response, err
}

type trust struct {
	pool     *x509.CertPool // nil for the system's alone
	unusable string         // a clause for each variable whose file added nothing
}

var authorities = sync.OnceValue(func() (found trust) {
	for _, name := range bundleVariables {
		path := os.Getenv(name)
		if path == "" {
			continue
		}
		if found.pool == nil {
			found.pool = systemPool()
		}
		bundle, _ := os.ReadFile(path)
		if !found.pool.AppendCertsFromPEM(bundle) {
			found.unusable += name + " names no readable PEM file; "
		}
	}
	return found
})

func systemPool() *x509.CertPool {
	pool, err := x509.SystemCertPool()
	if err != nil {
		return x509.NewCertPool()
	}
	return pool
}

// Differences names the proxy and certificate variables that another process has set otherwise than this one.
func Differences(getenv func(string) string) []string {
	names := slices.DeleteFunc([]string{"HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY"}, func(name string) bool {
		return inEitherCase(getenv, name) == inEitherCase(os.Getenv, name)
	})
	for _, name := range bundleVariables {
		if getenv(name) != os.Getenv(name) {
			names = append(names, name)
		}
	}
	return names
}

func inEitherCase(getenv func(string) string, name string) string {
	return cmp.Or(getenv(name), getenv(strings.ToLower(name)))
}
