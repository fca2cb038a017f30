package relay

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"gaiad/internal/events"
	"gaiad/internal/loopback"
	"gaiad/internal/testkit"
	"gaiad/sidecars"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is a relay between a client and a sidecar, on real sockets.
type rig struct {
	t       *testing.T
	relay   *Relay
	front   *httptest.Server
	sidecar *httptest.Server
	cancels chan string

	probes, suspicions atomic.Int32
	health             atomic.Int32 // the status of /health
}

func newRig(t *testing.T, sidecar http.HandlerFunc) *rig {
	r := &rig{t: t, cancels: make(chan string, 10)}
	r.health.Store(http.StatusOK)
	r.sidecar = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		switch {
		case request.URL.Path == "/health":
			r.probes.Add(1)
			w.WriteHeader(int(r.health.Load()))
		case strings.HasSuffix(request.URL.Path, "/cancel"):
			r.cancels <- request.RequestURI + " " + request.Header.Get("Authorization")
		default:
			sidecar(w, request)
		}
	}))
	r.relay = New(Options{Agents: r, Events: events.NewJournal(io.Discard), OnIdle: func() {}})
	r.front = httptest.NewServer(r.relay)
	t.Cleanup(func() {
		r.relay.Close()
		r.front.Close()
		r.sidecar.Close()
	})
	return r
}

func (r *rig) Route(context.Context, string, int) (sidecars.Sidecar, error) {
	return sidecars.Sidecar{Port: loopback.Port(r.sidecar.Listener), Token: "sidecar-token", LogDir: "the-logs"}, nil
}

func (r *rig) Suspect(string) { r.suspicions.Add(1) }

func (r *rig) open(method, path string, body io.Reader) *http.Response {
	r.t.Helper()
	request, err := http.NewRequest(method, r.front.URL+path, body)
	testkit.Check(r.t, err)
	response, err := loopback.Client.Do(request)
	testkit.Check(r.t, err)
	r.t.Cleanup(func() { _ = response.Body.Close() })
	return response
}

func (r *rig) query() *http.Response {
	return r.open(http.MethodPost, "/v1/echo/query", strings.NewReader(`{"query":"q","run_id":"asked"}`))
}

func (r *rig) read(response *http.Response) string {
	r.t.Helper()
	body, err := io.ReadAll(response.Body)
	testkit.Check(r.t, err)
	return string(body)
}

// settle waits for the relay to finish, and returns the cancel that it sent, if any.
func (r *rig) settle() string {
	testkit.Eventually(r.t, "the relay is idle", func() bool { return !r.relay.Busy() })
	if len(r.cancels) == 0 {
		return ""
	}
	return <-r.cancels
}

func emit(w http.ResponseWriter, text string) {
	w.Header().Set("Content-Type", "Text/Event-Stream; charset=utf-8")
	fmt.Fprint(w, text)
	w.(http.Flusher).Flush()
}

const (
	token = "data: {\"type\":\"token\"}\n\n"
	final = "data: {\"type\":\"final\"}\n\n"
)

func TestARequestPassesUnchangedButForItsCredential(t *testing.T) {
	seen := make(chan *http.Request, 1)
	r := newRig(t, func(w http.ResponseWriter, request *http.Request) {
		seen <- request
		w.Header()["Set-Cookie"], w.Header()["Keep-Alive"], w.Header()["Content-Type"] = []string{"a", "b"}, []string{"x"}, nil
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(http.StatusFound)
		_, _ = io.Copy(w, request.Body)
	})
	conn, err := net.Dial("tcp", r.front.Listener.Addr().String())
	testkit.Check(t, err)
	defer conn.Close()
	const target = "/v1/echo/a%2Fb/%c3%a9//x|y?z=1;y=%zz&z=+"
	fmt.Fprintf(conn, "PATCH %s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer daemon-token\r\nConnection: Authorization\r\n"+
		"Accept-Encoding: gzip\r\nOrigin: http://localhost\r\nProxy-Authorization: x\r\nContent-Length: 3\r\n\r\n\x00\xff\n", target)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	testkit.Check(t, err)

	request := <-seen
	testkit.Equal(t, "target", request.Method+" "+request.RequestURI, "PATCH "+target)
	testkit.Equal(t, "host", request.Host, r.sidecar.Listener.Addr().String())
	testkit.Equal(t, "headers", fmt.Sprint(request.Header),
		"map[Accept-Encoding:[identity] Authorization:[Bearer sidecar-token] Content-Length:[3] Origin:[http://localhost]]")
	testkit.Equal(t, "status", response.StatusCode, http.StatusFound)
	testkit.Equal(t, "body", r.read(response), "\x00\xff\n")
	response.Header.Del("Date")
	testkit.Equal(t, "headers back", fmt.Sprint(response.Header), "map[Content-Length:[3] Location:[/elsewhere] Set-Cookie:[a b]]")
}

func TestBothDirectionsStreamAtOnce(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, request *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		w.(http.Flusher).Flush()
		for lines := bufio.NewScanner(request.Body); lines.Scan(); w.(http.Flusher).Flush() {
			fmt.Fprintln(w, "got", lines.Text())
		}
	})
	body, sender := io.Pipe()
	replies := bufio.NewScanner(r.open(http.MethodPost, "/v1/echo/init", body).Body)
	for _, word := range []string{"one", "two"} {
		fmt.Fprintln(sender, word)
		replies.Scan()
		testkit.Equal(t, "the reply", replies.Text(), "got "+word)
	}
	testkit.Check(t, sender.Close())
	testkit.Equal(t, "more", replies.Scan(), false)
	testkit.Check(t, replies.Err())
}

func TestAnAnswerBeforeTheUploadEndsReachesTheClient(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, _ *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		w.WriteHeader(http.StatusRequestEntityTooLarge)
	})
	endless, sender := io.Pipe()
	defer sender.Close()
	testkit.Equal(t, "status", r.open(http.MethodPut, "/v1/echo/file", endless).StatusCode, http.StatusRequestEntityTooLarge)
	r.settle()
}

func TestEveryWayAQueryCanEnd(t *testing.T) {
	const cancelled = "/v1/echo/query/asked/cancel Bearer sidecar-token"
	for name, c := range map[string]struct {
		sent       string
		reset      bool
		closing    string // what the relay adds to finish a frame
		synthetic  bool
		wantCancel string
	}{
		"a terminal event":          {sent: token + final + ": bye\n\n"},
		"a reset after one":         {sent: final, reset: true},
		"its blank line missing":    {sent: strings.TrimSuffix(final, "\n"), reset: true, closing: "\n\n"},
		"a clean end without one":   {sent: token, synthetic: true, wantCancel: cancelled},
		"no event at all":           {synthetic: true, wantCancel: cancelled},
		"a reset inside an event":   {sent: token + `data: {"type":"final","ans`, reset: true, closing: "\n\n", synthetic: true, wantCancel: cancelled},
		"an event that names a run": {sent: "data: {\"run_id\":\"a/b\"}\n\n", synthetic: true, wantCancel: "/v1/echo/query/a%2Fb/cancel Bearer sidecar-token"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, func(w http.ResponseWriter, _ *http.Request) {
				emit(w, c.sent)
				if c.reset {
					panic(http.ErrAbortHandler)
				}
			})
			want := c.sent + c.closing
			if c.synthetic {
				want += `data: {"type":"error","detail":"The echo agent went away before it finished its reply. ` +
					`Its logs are in the-logs","source":"daemon_relay"}` + "\n\n"
			}
			testkit.Equal(t, "stream", r.read(r.query()), want)
			testkit.Equal(t, "cancel", r.settle(), c.wantCancel)
		})
	}
}

func TestAClientThatLeavesCancelsItsRunBeforeTheConnectionCloses(t *testing.T) {
	var r *rig
	cancelsAtClose := make(chan int, 1)
	r = newRig(t, func(w http.ResponseWriter, request *http.Request) {
		_, _ = io.Copy(io.Discard, request.Body)
		emit(w, token)
		<-request.Context().Done()
		cancelsAtClose <- len(r.cancels)
	})
	body := `{"context":[{"run_id":"inner","content":"` + strings.Repeat("x", 1<<20) + `"}],"run_id":"last"}`
	response := r.open(http.MethodPost, "/v1/echo/query", strings.NewReader(body))
	_, err := response.Body.Read(make([]byte, 1))
	testkit.Check(t, err)
	testkit.Equal(t, "open streams", r.relay.Streams(), 1)
	testkit.Check(t, response.Body.Close())
	testkit.Equal(t, "cancels when the connection closed", <-cancelsAtClose, 1)
	testkit.Contains(t, r.settle(), "/query/last/cancel")
	testkit.Equal(t, "open streams", r.relay.Streams(), 0)
}

func TestOtherStreamsGetNothingAddedAndNoCancel(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, request *http.Request) {
		emit(w, "data: {\"type\":\"run_complete\",\"run_id\":\"r\"}\n\n")
		if request.URL.Query().Has("break") {
			panic(http.ErrAbortHandler)
		}
	})
	for _, route := range []string{"POST /v1/email/agent/query", "GET /v1/email/query"} {
		method, path, _ := strings.Cut(route, " ")
		testkit.Equal(t, route, r.read(r.open(method, path, nil)), "data: {\"type\":\"run_complete\",\"run_id\":\"r\"}\n\n")
	}
	_, err := io.ReadAll(r.open(http.MethodPost, "/v1/email/init?break", nil).Body)
	testkit.ErrorContains(t, err, "EOF") // a cut body must not look whole
	testkit.Equal(t, "cancel", r.settle(), "")
}

func TestFailuresUseTheWordsThatTheTUIMatches(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Query().Has("headers") {
			w.Header().Set("Content-Length", "10")
			w.(http.Flusher).Flush()
		}
		panic(http.ErrAbortHandler)
	})
	want := func(path string, status int, parts ...string) {
		t.Helper()
		response := r.open(http.MethodGet, path, nil)
		testkit.Equal(t, path, response.StatusCode, status)
		testkit.Contains(t, r.read(response), parts...)
	}
	r.health.Store(http.StatusInternalServerError)
	want("/v1/echo/x", 503, "is alive but did not answer")
	testkit.Equal(t, "reports to the supervisor", r.suspicions.Load(), 1)
	r.health.Store(http.StatusOK)
	want("/v1/echo/x", 502, "sidecar for agent", "did not answer")
	want("/v1/echo/x?headers", 502, "sidecar for agent", "dropped the connection mid-response")
	want("/v1/echo/%2e%2e/connections/google", 400, "segment")
	want("/v1/echo/..%2Fconnections", 400, "segment")
	r.sidecar.Close()
	want("/v1/echo/x", 502, "sidecar for agent", "did not answer")
}

func TestHealthIsProbedOnlyAfterASecondOfSilence(t *testing.T) {
	r := newRig(t, func(http.ResponseWriter, *http.Request) {})
	r.open(http.MethodGet, "/v1/echo/x", nil)
	testkit.Equal(t, "probes for the first request", r.probes.Load(), 1)
	target, _ := r.Route(t.Context(), "", 0)
	p := r.relay.peer("echo", target)

	p.heard.Store(sinceStart() + int64(time.Hour)) // however slow this machine is, that stays recent
	r.open(http.MethodHead, "/v1/echo/x", nil)
	testkit.Equal(t, "probes of a sidecar just heard", r.probes.Load(), 1)
	r.settle()
	p.heard.Store(sinceStart() - int64(time.Second))
	r.open(http.MethodGet, "/v1/echo/x", nil)
	testkit.Equal(t, "probes after a second", r.probes.Load(), 2)
}

func TestAConnectionThatTheSidecarClosedIsNotReused(t *testing.T) {
	var served atomic.Int32
	r := newRig(t, func(http.ResponseWriter, *http.Request) { served.Add(1) })
	dial, dialled := r.relay.transport.DialContext, make(chan *sharedConn, 1)
	r.relay.transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		dialled <- conn.(*sharedConn)
		return conn, err
	}
	for range 5 {
		testkit.Equal(t, "status", r.open(http.MethodPost, "/v1/echo/x", strings.NewReader("{}")).StatusCode, http.StatusOK)
		r.settle()
		r.sidecar.CloseClientConnections()
		conn := <-dialled
		testkit.Eventually(t, "the relay closes its end", func() bool { return conn.users.Load() == 0 })
	}
	testkit.Equal(t, "requests served", served.Load(), 5)
}

func TestCloseEndsAQueryWithAnError(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, request *http.Request) {
		_, _ = io.Copy(io.Discard, request.Body)
		emit(w, token)
		<-request.Context().Done()
	})
	response := r.query()
	r.relay.Drain()
	testkit.Equal(t, "a query during a drain", r.query().StatusCode, http.StatusServiceUnavailable)
	r.relay.Close()
	testkit.Contains(t, r.read(response), `"type":"error"`, "gaiad is stopping")
	testkit.Contains(t, r.settle(), "/asked/cancel")
}

func TestAQueryEndsCleanlyThoughItsAgentIgnoresTheCancel(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, request *http.Request) {
		_, _ = io.Copy(io.Discard, request.Body)
		emit(w, token)
		<-request.Context().Done()
	})
	for range cap(r.cancels) { // so that the next one blocks
		r.cancels <- ""
	}
	defer func() { <-r.cancels }()
	response := r.query()
	r.relay.Close()
	testkit.Contains(t, r.read(response), "gaiad is stopping")
}

func TestIdleLimit(t *testing.T) {
	for setting, want := range map[string]string{"": "300", "10": "300", "600.5": "660.5", "inf": "+Inf"} {
		limit, err := idleLimit(" " + setting + " ")
		testkit.Check(t, err)
		testkit.Equal(t, setting, fmt.Sprint(limit), want)
	}
	for _, setting := range []string{"soon", "0", "-1", "nan"} {
		_, err := idleLimit(setting)
		testkit.ErrorContains(t, err, "GAIA_AGENT_TOOL_TIMEOUT")
	}
}

func TestARequestThatASidecarDroppedIsNeverSentTwice(t *testing.T) {
	for _, body := range []string{"", "{}", strings.Repeat(" ", 2*smallBody)} {
		var served atomic.Int32
		r := newRig(t, func(_ http.ResponseWriter, request *http.Request) {
			_, _ = io.Copy(io.Discard, request.Body)
			if served.Add(1) > 1 {
				panic(http.ErrAbortHandler)
			}
		})
		for _, want := range []int{http.StatusOK, http.StatusBadGateway} { // the second reuses the connection
			testkit.Equal(t, "status", r.open(http.MethodPost, "/v1/echo/x", strings.NewReader(body)).StatusCode, want)
			r.settle()
		}
		testkit.Equal(t, "requests served", served.Load(), 2)
	}
}
