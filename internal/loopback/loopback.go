// Package loopback keeps local traffic local, in both directions.
package loopback

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"gaiad/internal/fault"
)

// Host is the address that gaiad and its children listen on.
const Host = "127.0.0.1"

// reservedPort is one that GAIA's clients refuse to talk to.
const reservedPort = 4001

// Client makes calls to servers on this machine. Callers bound each call with a context.
var Client = &http.Client{
	Transport:     NewTransport(),
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// NewTransport ignores proxy variables and leaves bodies as they are.
func NewTransport() *http.Transport {
	return &http.Transport{
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second, KeepAlive: -1}).DialContext,
		DisableCompression:  true,
		MaxIdleConnsPerHost: 64,
		IdleConnTimeout:     3 * time.Second, // before uvicorn's 5 s, or a POST could race its close
	}
}

// Listen listens on port, or on one that the OS picks if port is 0.
func Listen(port int) (net.Listener, error) {
	config := net.ListenConfig{KeepAlive: -1} // a local peer cannot vanish unnoticed
	listener, err := config.Listen(context.Background(), "tcp4", Address(port))
	if err == nil && port == 0 && Port(listener) == reservedPort {
		defer listener.Close() // held, so that the next pick differs
		return Listen(0)
	}
	return listener, err
}

// FreePort picks a port for a child that cannot inherit a listener. Someone may take it first.
func FreePort() (int, error) {
	listener, err := Listen(0)
	if err != nil {
		return 0, fmt.Errorf("cannot find a free port: %w", err)
	}
	defer listener.Close()
	return Port(listener), nil
}

// Port is the port of a TCP listener.
func Port(listener net.Listener) int { return listener.Addr().(*net.TCPAddr).Port }

// Address is host:port for a port on this machine.
func Address(port int) string { return Host + ":" + strconv.Itoa(port) }

// URL is the base URL of a port on this machine.
func URL(port int) string { return "http://" + Address(port) }

// IsDialError reports whether a request failed before any of it could reach the server.
func IsDialError(err error) bool {
	failure, ok := errors.AsType[*net.OpError](err)
	return ok && failure.Op == "dial"
}

// IsHost reports whether a host, with or without a port, names this machine.
func IsHost(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	address, err := netip.ParseAddr(strings.Trim(host, "[]"))
	return (err == nil && address.IsLoopback()) || strings.EqualFold(host, "localhost")
}

// CheckHost refuses a request that reached us under a foreign name, as in DNS rebinding.
func CheckHost(r *http.Request) error {
	if !IsHost(r.Host) {
		return fault.New(http.StatusBadRequest, "the Host header does not name this machine").Fix("connect to %s", Host)
	}
	return nil
}

// Check is CheckHost, and also refuses a request made by a foreign web page.
func Check(r *http.Request) error {
	if err := CheckHost(r); err != nil {
		return err
	}
	for _, origin := range r.Header["Origin"] {
		page, err := url.Parse(origin)
		if err != nil || (page.Scheme != "http" && page.Scheme != "https") || !IsHost(page.Host) {
			return fault.New(http.StatusForbidden, "the request's Origin is not on this machine").
				Fix("call from a program or a page served on %s", Host)
		}
	}
	return nil
}
