// Package client is the Go client of gaiad, and the types of its API.
//
//	daemon, err := client.Attach(ctx)
//	status, err := daemon.Status(ctx)
//
// Calls have no time limit of their own: bound them with the context.
package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"gaiad/instance"
	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/loopback"
)

// The routes that GAIA's own daemon also has are called under its prefix, so that they work against either.
const (
	daemonV1 = "/daemon/v1"
	hostV1   = "/host/v1"
)

// The ways in which Attach finds no daemon.
var (
	ErrNotRunning = instance.ErrNotRunning
	ErrBusy       = instance.ErrBusy
)

// Client calls one daemon. It is safe for concurrent use.
type Client struct {
	paths    *home.Paths         // set when the client may follow a restart through instance.json
	theirAPI func() *apiDocument // see RefuseUnknown

	mu      sync.Mutex // guards the address
	address address
}

type address struct{ url, token string }

// Attach finds the running daemon of the home that the environment names. It starts nothing, and gives a silent daemon 10 s.
// The client follows the daemon across restarts.
func Attach(ctx context.Context) (*Client, error) {
	paths, err := home.Resolve()
	if err != nil {
		return nil, err
	}
	record, err := instance.Await(ctx, paths)
	if err != nil {
		return nil, err
	}
	return &Client{paths: &paths, address: address{record.URL(), record.Token}}, nil
}

// New returns a client for a known address and token, such as those that a sidecar is given.
func New(baseURL, token string) *Client {
	return &Client{address: address{strings.TrimRight(baseURL, "/"), token}}
}

// Error is a refusal by the daemon, or by an agent behind it.
type Error struct {
	Status    int    // the HTTP status
	Detail    string // the cause and the next step, for a person
	Kind      string // the X-GAIA-Error-Kind header, if any
	Temporary bool   // the reply had Retry-After

	// gaiad also gives the parts of Detail, where it has more than a cause.
	Cause   string
	Remedy  string
	LogTail string // the end of a failed agent's log
}

func (e *Error) Error() string { return e.Detail }

// StatusOf is the status with which a call was refused, or 0 for any other outcome.
func StatusOf(err error) int {
	refusal, _ := errors.AsType[*Error](err)
	return cmp.Or(refusal, &Error{}).Status
}

// call sends body as JSON, unless it is nil, and decodes the reply.
func call[T any](ctx context.Context, c *Client, method, path string, body any) (T, error) {
	var reply T
	response, err := c.open(ctx, method, path, body, nil)
	if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	raw, err := io.ReadAll(response.Body)
	if err == nil {
		err = json.Unmarshal(raw, &reply)
	}
	if err != nil {
		return reply, fmt.Errorf("cannot read the reply to %s %s: %w", method, path, err)
	}
	return reply, nil
}

// open is call for a reply that streams. The caller closes the body.
func (c *Client) open(ctx context.Context, method, path string, body any, header http.Header) (*http.Response, error) {
	var encoded []byte
	if body != nil {
		var err error
		encoded, err = json.Marshal(body)
		if err != nil {
			return nil, err
		}
	}
	if err := c.checkUnderstood(method, path, encoded); err != nil {
		return nil, err
	}
	return c.send(ctx, method, path, bytes.NewReader(encoded), header)
}

// send repeats a request once if the daemon has restarted, in which case the first cannot have run.
func (c *Client) send(ctx context.Context, method, path string, body io.ReadSeeker, header http.Header) (*http.Response, error) {
	tried := c.current()
	response, err := tried.send(ctx, method, path, body, header)
	moved := loopback.IsDialError(err) || StatusOf(err) == http.StatusUnauthorized
	if moved && c.reread() != tried {
		if _, err := body.Seek(0, io.SeekStart); err != nil {
			return nil, err
		}
		response, err = c.current().send(ctx, method, path, body, header)
	}
	if loopback.IsDialError(err) && ctx.Err() == nil {
		err = ErrNotRunning
	}
	return response, err
}

func (c *Client) current() address {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.address
}

func (c *Client) reread() address {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.paths != nil {
		if record, err := instance.Read(*c.paths); err == nil {
			c.address = address{record.URL(), record.Token}
		}
	}
	return c.address
}

func (a address) send(ctx context.Context, method, path string, body io.Reader, header http.Header) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, a.url+path, body)
	if err != nil {
		return nil, err
	}
	if section, ok := body.(*io.SectionReader); ok {
		request.ContentLength = section.Size()
	}
	request.Header.Set("Authorization", "Bearer "+a.token)
	request.Header.Set("Content-Type", "application/json")
	maps.Copy(request.Header, header)
	response, err := loopback.Client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("gaiad did not answer: %w", failure.Err) // the URL may hold a lease id
	}
	if err != nil {
		return nil, err
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		defer response.Body.Close()
		return nil, refusalOf(response)
	}
	return response, nil
}

func refusalOf(response *http.Response) *Error {
	body, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	var envelope fault.Envelope
	if json.Unmarshal(body, &envelope) != nil || envelope.Detail == "" {
		envelope.Detail = strings.TrimSpace(response.Status + " " + string(body))
	}
	if response.StatusCode == http.StatusNotFound && envelope.Detail == "Not Found" {
		envelope.Detail = "the running daemon or agent does not have this route; if it is an older one, run `gaiad restart`"
	}
	return &Error{
		Status: response.StatusCode, Detail: envelope.Detail, Cause: envelope.Cause, Remedy: envelope.Remedy, LogTail: envelope.LogTail,
		Kind: response.Header.Get("X-GAIA-Error-Kind"), Temporary: response.Header.Get("Retry-After") != "",
	}
}
