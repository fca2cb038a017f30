package harness

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"gaiad/client"
	"gaiad/internal/loopback"
	"gaiad/internal/testkit"
)

// Reply is an HTTP response, read whole.
type Reply struct {
	T      testing.TB
	Status int
	Header http.Header
	Body   string
}

// Client is the Go client of the home's running daemon.
func (s *Scratch) Client() *client.Client {
	s.T.Helper()
	record := s.Record()
	return client.New(record.URL(), record.Token)
}

// Request prepares a call to the running daemon, with its token.
func (s *Scratch) Request(method, path, body string) *http.Request {
	s.T.Helper()
	record := s.Record()
	return NewRequest(s.T, method, record.URL()+path, record.Token, body)
}

// Call sends a request to the running daemon, as GAIA's clients would.
func (s *Scratch) Call(method, path, body string) Reply {
	s.T.Helper()
	return Send(s.T, s.Request(method, path, body))
}

func NewRequest(t testing.TB, method, url, token, body string) *http.Request {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 2*testkit.Patience)
	t.Cleanup(cancel)
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	testkit.Check(t, err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	if body != "" {
		request.Header.Set("Content-Type", "application/json")
	}
	return request
}

// Open returns as soon as the headers are in. The body is closed when the test ends, if not before.
func Open(t testing.TB, request *http.Request) *http.Response {
	t.Helper()
	response, err := loopback.Client.Do(request)
	testkit.Check(t, err)
	t.Cleanup(func() { _ = response.Body.Close() })
	return response
}

// OlderRelease is set by a test that drives an earlier release, which today's document does not describe.
var OlderRelease bool

// Send also holds every answer of the control plane to the OpenAPI document.
func Send(t testing.TB, request *http.Request) Reply {
	t.Helper()
	response := Open(t, request)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	testkit.Check(t, err)
	got := Reply{t, response.StatusCode, response.Header, string(body)}
	if !OlderRelease {
		wantAsDocumented(t, request, got)
	}
	return got
}

// Want requires a status, and a body that has every part.
func (r Reply) Want(status int, parts ...string) Reply {
	r.T.Helper()
	if r.Status != status {
		r.T.Fatalf("status %d, want %d: %s", r.Status, status, r.Body)
	}
	testkit.Contains(r.T, r.Body, parts...)
	return r
}

// Field returns the JSON text at a path of keys, or "" if there is none. Tests use it to hold
// the wire format itself, which decoding into our own types would not.
func (r Reply) Field(keys ...string) string {
	r.T.Helper()
	value := r.Body
	for _, key := range keys {
		value = string(Parse[map[string]json.RawMessage](r.T, value)[key])
	}
	return value
}

// WantFields requires the JSON text of top-level fields, given as name, text, name, text.
func (r Reply) WantFields(pairs ...string) Reply {
	r.T.Helper()
	for i := 0; i < len(pairs); i += 2 {
		testkit.Equal(r.T, pairs[i], r.Field(pairs[i]), pairs[i+1])
	}
	return r
}

func Parse[T any](t testing.TB, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return value
}
