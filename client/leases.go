package client

import (
	"context"
	"net/http"
	"net/url"
	"os"
	"sync"
	"time"
)

// The kinds of client. Models are unloaded when the last app closes, and kept when a command ends.
const (
	KindApp = "app"
	KindCLI = "cli"
)

// Registration tells the daemon that a process is using Lemonade. Send it again every 30 seconds.
type Registration struct {
	Kind     string `json:"kind"`
	PIDs     []int  `json:"pids"` // the lease ends when any of them does
	Name     string `json:"name,omitempty"`
	ClientID string `json:"client_id,omitempty"` // empty the first time
}

// Registered is the answer to a Registration.
type Registered struct {
	ClientID string `json:"client_id"`
	Clients  int    `json:"clients"` // the leases that count
	Added    bool   `json:"added"`   // false for a renewal
}

// Deregistered is the answer to the release of a client's lease.
type Deregistered struct {
	Clients     int    `json:"clients"`
	Unloaded    bool   `json:"unloaded"` // the models went before this answer did
	UnloadError string `json:"unload_error,omitempty"`
}

// Registrant is one process's claim on Lemonade.
type Registrant struct {
	ClientID string `json:"client_id"`
	Kind     string `json:"kind"`
	Name     string `json:"name"`
	PIDs     []int  `json:"pids"`
	Agent    bool   `json:"agent"` // a sidecar's own lease, which does not count
}

// Registrants is who is using Lemonade.
type Registrants struct {
	Clients             []Registrant `json:"clients"`
	IdleSeconds         *float64     `json:"idle_seconds"`          // null while a lease counts
	SecondsSinceRequest *float64     `json:"seconds_since_request"` // null if none has been seen
	IdleTimeoutError    *string      `json:"idle_timeout_error"`
}

const clientsPath = daemonV1 + "/lemonade/clients"

// RegisterClient adds or renews a lease. A new one starts Lemonade in the background.
func (c *Client) RegisterClient(ctx context.Context, registration Registration) (Registered, error) {
	return call[Registered](ctx, c, http.MethodPost, clientsPath, registration)
}

// ReleaseClient ends a lease.
func (c *Client) ReleaseClient(ctx context.Context, clientID string) (Deregistered, error) {
	return call[Deregistered](ctx, c, http.MethodDelete, clientsPath+"/"+url.PathEscape(clientID), nil)
}

// HoldLease keeps Lemonade and its models for this process, as a command, until release is called.
// It renews the lease until then or until ctx ends, across restarts of the daemon too.
func (c *Client) HoldLease(ctx context.Context, name string) (release func(), err error) {
	return c.holdLease(ctx, KindCLI, name)
}

// HoldAppLease is HoldLease for an app: the models are unloaded when the last one releases its lease.
func (c *Client) HoldAppLease(ctx context.Context, name string) (release func(), err error) {
	return c.holdLease(ctx, KindApp, name)
}

func (c *Client) holdLease(ctx context.Context, kind, name string) (release func(), err error) {
	const renewEvery, callTimeout = 30 * time.Second, 10 * time.Second
	registration := Registration{Kind: kind, PIDs: []int{os.Getpid()}, Name: name}
	registered, err := c.RegisterClient(ctx, registration)
	if err != nil {
		return nil, err
	}
	registration.ClientID = registered.ClientID
	renewing, stop := context.WithCancel(ctx)
	var renewer sync.WaitGroup
	renewer.Go(func() {
		for ticks := time.Tick(renewEvery); ; {
			select {
			case <-ticks:
				attempt, cancel := context.WithTimeout(renewing, callTimeout)
				_, _ = c.RegisterClient(attempt, registration) // a lease outlasts three failed renewals
				cancel()
			case <-renewing.Done():
				return
			}
		}
	})
	return sync.OnceFunc(func() {
		stop()
		renewer.Wait()
		attempt, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
		defer cancel()
		_, _ = c.ReleaseClient(attempt, registration.ClientID) // our exit ends it in any case
	}), nil
}
