package integration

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

// reply is an HTTP response, read whole.
type reply struct {
	t      testing.TB
	status int
	header http.Header
	body   string
}

// client is the Go client of the home's running daemon.
func (s *scratch) client() *client.Client {
	s.t.Helper()
	record := s.record()
	return client.New(record.URL(), record.Token)
}

// request prepares a call to the running daemon, with its token.
func (s *scratch) request(method, path, body string) *http.Request {
	s.t.Helper()
	record := s.record()
	return newRequest(s.t, method, record.URL()+path, record.Token, body)
}

// call sends a request to the running daemon, as GAIA's clients would.
func (s *scratch) call(method, path, body string) reply {
	s.t.Helper()
	return send(s.t, s.request(method, path, body))
}

func newRequest(t testing.TB, method, url, token, body string) *http.Request {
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

// open returns as soon as the headers are in. The body is closed when the test ends, if not before.
func open(t testing.TB, request *http.Request) *http.Response {
	t.Helper()
	response, err := loopback.Client.Do(request)
	testkit.Check(t, err)
	t.Cleanup(func() { _ = response.Body.Close() })
	return response
}

// send also holds every answer of the control plane to the OpenAPI document.
func send(t testing.TB, request *http.Request) reply {
	t.Helper()
	response := open(t, request)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	testkit.Check(t, err)
	got := reply{t, response.StatusCode, response.Header, string(body)}
	wantAsDocumented(t, request, got)
	return got
}

// want requires a status, and a body that has every part.
func (r reply) want(status int, parts ...string) reply {
	r.t.Helper()
	if r.status != status {
		r.t.Fatalf("status %d, want %d: %s", r.status, status, r.body)
	}
	testkit.Contains(r.t, r.body, parts...)
	return r
}

// field returns the JSON text at a path of keys, or "" if there is none. Tests use it to hold
// the wire format itself, which decoding into our own types would not.
func (r reply) field(keys ...string) string {
	r.t.Helper()
	value := r.body
	for _, key := range keys {
		value = string(parse[map[string]json.RawMessage](r.t, value)[key])
	}
	return value
}

// wantFields requires the JSON text of top-level fields, given as name, text, name, text.
func (r reply) wantFields(pairs ...string) reply {
	r.t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		testkit.Equal(r.t, pairs[i], r.field(pairs[i]), pairs[i+1])
	}
	return r
}

func parse[T any](t testing.TB, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return value
}
