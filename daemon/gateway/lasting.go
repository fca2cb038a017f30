package gateway

import (
	"context"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"gaiad/client"
	"gaiad/daemon/cache"
	"gaiad/daemon/internal/httpserver"
	"gaiad/daemon/models"
	"gaiad/internal/clock"
	"gaiad/internal/fault"
	"gaiad/internal/loopback"
	"gaiad/internal/modelserver"
	"gaiad/internal/peer"
	"gaiad/lemonade"
)

const followEvery = 2 * time.Second

// Lasting answers on Lemonade's usual port, for a GAIA that looks nowhere else.
// Its programs send no key, so the system must prove that a connection is this user's.
type Lasting struct {
	Gateway *Gateway

	mu     sync.Mutex
	port   int          // the one that is wanted, or 0
	server *http.Server // nil unless that port was free
	closed bool
}

// Run follows the settings and the installed GAIA until ctx ends.
func (l *Lasting) Run(ctx context.Context) {
	for {
		select {
		case <-clock.Tick(followEvery):
			l.Follow()
		case <-ctx.Done():
			return
		}
	}
}

// Follow opens or closes the listener, and returns its port or 0.
// It tries a port only when that becomes wanted: to try again would take it from a Lemonade that is restarting.
func (l *Lasting) Follow() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	port, leftAlone := lemonade.LastingPort(l.Gateway.Paths)
	if leftAlone != nil || l.closed {
		port = 0
	}
	if port != l.port {
		l.moveLocked(port)
	}
	if l.server == nil {
		return 0
	}
	return port
}

func (l *Lasting) moveLocked(port int) {
	if l.server != nil {
		httpserver.Close(l.server)
		l.Gateway.Events.Info("lasting.closed", "", "gaiad no longer answers on port %d", l.port)
	}
	l.port, l.server = port, nil
	if port != 0 {
		l.listenLocked()
	}
}

// Close is for good.
func (l *Lasting) Close() {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	l.Follow()
}

func (l *Lasting) listenLocked() {
	if !lemonade.PortFree(l.port) {
		l.Gateway.Events.Info("lasting.skipped", "", "another program has port %d, where GAIA's programs look for Lemonade", l.port)
		return
	}
	server := httpserver.New(l, l.Gateway.Events)
	withConn := server.ConnContext
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(withConn(ctx, conn), proofKey{}, proof(sync.OnceValues(func() (peer.Peer, error) { return peer.Prove(conn) })))
	}
	for _, host := range []string{loopback.Host, "::1"} { // localhost may mean either
		listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", net.JoinHostPort(host, strconv.Itoa(l.port)))
		if err != nil {
			l.Gateway.Events.Info("lasting.skipped", "", "%v", err)
			continue
		}
		l.Gateway.Events.Info("lasting.listening", "", "GAIA's programs reach the model at %s", listener.Addr())
		l.server = server
		go httpserver.Serve(server, listener, l.Gateway.Events)
	}
}

// proof asks the system at a connection's first request, and remembers the answer.
type (
	proof    func() (peer.Peer, error)
	proofKey struct{}
)

func (l *Lasting) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := l.admit(r); err != nil {
		w.Header().Set("Connection", "close")
		fault.Write(w, err)
		return
	}
	httpserver.Admit(r)
	if r.URL.Path == "/live" { // which wakes nothing
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write([]byte(`{"status":"ok","gaiad":true}`))
		return
	}
	for _, prefix := range []string{"/api/v0/", "/v0/", "/v1/"} { // Lemonade takes each for its own
		if route, found := strings.CutPrefix(r.URL.Path, prefix); found {
			r.URL.Path = AgentPrefix + "/" + route
		}
	}
	l.Gateway.Serve(w, r, Caller{
		Holder: models.HostHolder, // they lease with the daemon's token
		Run:    "gaia", Name: "one of GAIA's programs", Priority: client.Interactive, Allowed: models.Everything, Native: true,
		Saving: cache.IfAllowed, // nothing says whether a chat is private
	})
}

func (l *Lasting) admit(r *http.Request) error {
	if err := loopback.Check(r); err != nil {
		return err
	}
	if _, err := r.Context().Value(proofKey{}).(proof)(); err != nil {
		return fault.New(http.StatusForbidden, "this port serves only the user who runs gaiad: %w", err).
			Fix("ask that user for a key to the OpenAI port")
	}
	if r.UserAgent() == modelserver.UserAgent {
		return fault.New(http.StatusMisdirectedRequest, "this is a gaiad's address for GAIA's programs, and no Lemonade").
			Fix("to free the port, run `gaiad config set lasting_address false`")
	}
	return nil
}
