package openai

import (
	"context"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"gaiad/client"
	"gaiad/internal/events"
	"gaiad/internal/home"
	"gaiad/internal/modelserver"
	"gaiad/internal/testkit"
)

// pipes is a network in memory, so that net/http runs on both sides under synctest's clock.
type pipes struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func servePipes(t *testing.T, handler http.Handler) (*pipes, *http.Server) {
	network, server := &pipes{conns: make(chan net.Conn), closed: make(chan struct{})}, &http.Server{Handler: handler}
	go func() { _ = server.Serve(network) }()
	t.Cleanup(func() { _ = server.Close() })
	return network, server
}

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.conns:
		return conn, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *pipes) Close() error {
	p.once.Do(func() { close(p.closed) })
	return nil
}

func (p *pipes) Addr() net.Addr { return &net.TCPAddr{} }

func (p *pipes) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case p.conns <- far:
		return near, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

// rig is the endpoint between a caller and a model server. It is also the endpoint's host.
type rig struct {
	t       *testing.T
	handler *Handler
	paths   home.Paths
	client  *http.Client
	key     string

	slot         chan struct{} // full while it is held
	wakes, asked atomic.Int64
	priority     atomic.Value // of the last request for the slot
}

func (r *rig) Wake(context.Context) (modelserver.Endpoint, error) {
	r.wakes.Add(1)
	return modelserver.Endpoint{BaseURL: "http://127.0.0.1:0/api/v1", Key: "server-key"}, nil
}

func (r *rig) HoldSlot(ctx context.Context, _, _ string, priority client.Priority) (func(), error) {
	r.priority.Store(priority)
	select {
	case r.slot <- struct{}{}:
		return func() { <-r.slot }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func scratchPaths(t *testing.T) home.Paths {
	dir := t.TempDir()
	paths, err := home.ResolveFrom(func(name string) string { return map[string]string{"HOME": dir, "USERPROFILE": dir}[name] })
	testkit.Check(t, err)
	testkit.WriteFile(t, filepath.Join(paths.InHost(""), "made"), "")
	return paths
}

func withRig(t *testing.T, server http.HandlerFunc, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, paths: scratchPaths(t), slot: make(chan struct{}, 1)}
		r.handler = New(Options{
			Host: r, Paths: r.paths, Events: events.NewJournal(io.Discard), OnIdle: func() {},
			Metrics: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "gaiad_up 1") }),
		})
		back, _ := servePipes(t, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			r.asked.Add(1)
			body, _ := io.ReadAll(request.Body)
			request.Body = io.NopCloser(strings.NewReader(string(body)))
			server(w, request)
		}))
		front, frontServer := servePipes(t, r.handler)
		r.handler.servers.transport.Local.DialContext = back.dial
		r.client = &http.Client{Transport: &http.Transport{DialContext: front.dial}}
		r.key = r.newKey(client.OpenAIKeyRequest{Name: "app"})
		defer time.Sleep(time.Second) // net/http lingers over a connection whose body it has not read
		defer r.handler.Close(func() { _ = frontServer.Close() })
		test(t, r)
	})
}

func (r *rig) newKey(request client.OpenAIKeyRequest) string {
	created, err := r.handler.CreateKey(request)
	testkit.Check(r.t, err)
	return created.Key
}

func (r *rig) held() bool {
	synctest.Wait()
	return len(r.slot) == 1
}

// answer is a response, with as much of its body as could be read.
type answer struct {
	status int
	header http.Header
	body   string
	err    error
}

// request takes what, as in "GET /v1/models", and headers as name, value, name, value.
func (r *rig) request(ctx context.Context, what, body string, headers ...string) *http.Request {
	method, path, _ := strings.Cut(what, " ")
	request, _ := http.NewRequestWithContext(ctx, method, "http://127.0.0.1"+path, strings.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+r.key)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	return request
}

func (r *rig) send(request *http.Request) answer {
	response, err := r.client.Do(request)
	if err != nil {
		return answer{err: err}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return answer{response.StatusCode, response.Header, string(body), err}
}

func (r *rig) call(what, body string, headers ...string) answer {
	return r.send(r.request(r.t.Context(), what, body, headers...))
}

// begin returns once the request has come as far as it can.
func (r *rig) begin(ctx context.Context, body string, headers ...string) <-chan answer {
	done := make(chan answer, 1)
	go func() { done <- r.send(r.request(ctx, chat, body, headers...)) }()
	synctest.Wait()
	return done
}

func (a answer) want(t *testing.T, status int, parts ...string) answer {
	t.Helper()
	if a.status != status || a.err != nil {
		t.Fatalf("status %d (%v), want %d: %s", a.status, a.err, status, a.body)
	}
	testkit.Contains(t, a.body, parts...)
	return a
}

const (
	chat       = "POST /v1/chat/completions"
	plainBody  = `{"model":"m"}`
	streamBody = `{"model":"m","stream":true}`
	token      = "data: {\"choices\":[]}\n\n"
)

func echo(w http.ResponseWriter, r *http.Request) {
	_, _ = io.WriteString(w, r.Method+" "+r.URL.String()+" ")
	_, _ = io.Copy(w, r.Body)
}

func emit(w http.ResponseWriter, text string) {
	w.Header().Set("Content-Type", "text/event-stream")
	_, _ = io.WriteString(w, text)
	_ = http.NewResponseController(w).Flush()
}
