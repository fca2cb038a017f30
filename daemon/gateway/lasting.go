package gateway

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"time"

	"gaiad/client"
	"gaiad/daemon/cache"
	"gaiad/daemon/models"
	"gaiad/internal/clock"
	"gaiad/internal/fault"
	"gaiad/internal/loopback"
	"gaiad/lemonade"
)

const followEvery = 2 * time.Second

// Lasting answers on Lemonade's usual port, for a GAIA that looks nowhere else.
type Lasting struct {
	Gateway *Gateway

	mu sync.Mutex
	ownPort
	port   int // the one that is wanted, or 0
	closed bool
}

// Run follows the settings and the installed GAIA until ctx ends.
func (l *Lasting) Run(ctx context.Context) {
	for clock.AwaitTick(ctx, followEvery) {
		l.Follow()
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
	journal := l.Gateway.Events
	if l.close() {
		journal.Info("lasting.closed", "", "gaiad no longer answers on port %d", l.port)
	}
	l.port = port
	if port == 0 {
		return
	}
	if err := l.open(port, l, journal); err != nil {
		journal.Info("lasting.skipped", "", "%v, where GAIA's programs look for Lemonade", err)
		return
	}
	journal.Info("lasting.listening", "", "GAIA's programs reach the model at %s:%d", loopback.Host, port)
}

// Close is for good.
func (l *Lasting) Close() {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	l.Follow()
}

func (l *Lasting) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := admitOwn(w, r, "gaiad config set lasting_address false"); err != nil {
		fault.Write(w, err)
		return
	}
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
