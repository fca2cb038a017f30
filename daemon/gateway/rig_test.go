package gateway

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"gaiad/broker"
	"gaiad/client"
	"gaiad/daemon/models"
	"gaiad/internal/events"
	"gaiad/internal/home"
	"gaiad/internal/modelserver"
	"gaiad/internal/testkit"
	"gaiad/lemonade"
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

// rig is the port between a caller and a Lemonade, with the daemon's own broker and manager.
type rig struct {
	t       *testing.T
	gateway *Gateway
	port    *Port
	paths   home.Paths
	client  *http.Client
	key     string
	lease   string // with which the test keeps others from the slot

	swapping     atomic.Bool  // the server is slow to list
	noLemonade   atomic.Bool  // it has no health route, and is slow to say so
	listed       atomic.Value // the server's models, as the manager is told them
	lists, asked atomic.Int64 // the manager's requests for that list, and callers' requests
	found        sync.Map     // each finding of the server that a request went by
}

// hold takes the slot.
func (r *rig) hold() {
	grant, err := r.gateway.Broker.Acquire(r.t.Context(), broker.Request{Model: "other", Holder: "test", MaxHold: AnswerLimit}, nil)
	testkit.Check(r.t, err)
	r.lease = grant.LeaseID
}

func (r *rig) free() { testkit.Check(r.t, r.gateway.Broker.Release("test", r.lease)) }

// wakes counts how often the server has been looked for and then used.
func (r *rig) wakes() (count int64) {
	for range r.found.Range {
		count++
	}
	return count
}

// serveBack answers the manager's questions, and leaves callers' requests to the test's own server.
func (r *rig) serveBack(w http.ResponseWriter, request *http.Request, server http.HandlerFunc) {
	isManagers := request.Method == http.MethodGet && request.Header.Get("Content-Type") != ""
	list, _ := r.listed.Load().(string)
	switch {
	case isManagers && request.URL.Path == "/api/v1/models":
		r.lists.Add(1)
		if r.swapping.Load() {
			time.Sleep(listLimit + time.Second/2)
		}
		_, _ = io.WriteString(w, list)
	case isManagers && r.noLemonade.Load():
		time.Sleep(time.Second)
		http.NotFound(w, request)
	case isManagers:
		_, _ = io.WriteString(w, `{"all_models_loaded":[]}`)
	default:
		r.asked.Add(1)
		if found, err := r.gateway.Models.Locate(); err == nil && found.External {
			r.found.Store(found, nil)
		}
		body, _ := io.ReadAll(request.Body)
		request.Body = io.NopCloser(bytes.NewReader(body))
		server(w, request)
	}
}

const externalConfig = `{"lemonade_mode":"external","lemonade_base_url":"http://127.0.0.1:1/api/v1"}`

// useOwn makes the server GAIA's own, and running. This process stands for it.
func (r *rig) useOwn() {
	testkit.WriteFile(r.t, r.paths.Config, "{}")
	testkit.WriteFile(r.t, lemonade.StatePath(r.paths), fmt.Sprintf(`{"pid":%d,"port":1,"api_key":"own"}`, os.Getpid()))
	testkit.WriteFile(r.t, lemonade.ReleaseProgram(lemonade.ReleaseFolder(r.paths, "11.7.0"), "lemond"), "")
	time.Sleep(time.Second)
}

func scratchPaths(t *testing.T) home.Paths {
	dir := t.TempDir()
	paths, err := home.ResolveFrom(func(name string) string { return map[string]string{"HOME": dir, "USERPROFILE": dir}[name] })
	testkit.Check(t, err)
	testkit.WriteFile(t, filepath.Join(paths.InHost(""), "made"), "")
	return paths
}

func withRig(t *testing.T, server http.HandlerFunc, test func(*testing.T, *rig)) {
	t.Setenv("LEMONADE_API_KEY", "server-key")
	synctest.Test(t, func(t *testing.T) {
		r, journal := &rig{t: t, paths: scratchPaths(t)}, events.NewJournal(io.Discard)
		testkit.WriteFile(t, r.paths.Config, externalConfig)
		slot := broker.New(journal, func() {})
		manager := models.New(models.Options{Life: t.Context(), Paths: r.paths, Events: journal, Broker: slot})
		r.gateway = New(Options{Paths: r.paths, Events: journal, Models: manager, Broker: slot, OnIdle: func(bool) {}})
		r.port = r.gateway.NewPort(t.Context())
		r.port.ServeMetrics(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "gaiad_up 1") }))
		back, _ := servePipes(t, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) { r.serveBack(w, request, server) }))
		front, frontServer := servePipes(t, r.port)
		modelserver.Transport.Local = &http.Transport{DialContext: back.dial}
		r.client = &http.Client{Transport: &http.Transport{DialContext: front.dial}}
		r.key = r.newKey(client.OpenAIKeyRequest{Name: "app", Allowed: models.Everything})
		defer time.Sleep(time.Second) // net/http lingers over a connection whose body it has not read
		defer slot.Close()
		defer frontServer.Close()
		defer r.gateway.Close()
		test(t, r)
	})
}

func (r *rig) newKey(request client.OpenAIKeyRequest) string {
	created, err := r.port.CreateKey(request)
	testkit.Check(r.t, err)
	return created.Key
}

func (r *rig) held() bool {
	synctest.Wait()
	return r.gateway.Broker.Busy()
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

func (r *rig) lastTurn() client.SlotTurn {
	turns := r.gateway.Broker.Turns()
	return turns[len(turns)-1]
}
