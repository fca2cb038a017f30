// Package httpserver is what the daemon's listeners share: their limits, their count of open
// connections, the log of a panic, and a prompt close.
package httpserver

import (
	"bytes"
	"context"
	"errors"
	"log"
	"net"
	"net/http"
	"runtime/debug"
	"sync"
	"time"

	"gaiad/internal/events"
	"gaiad/internal/loopback"
)

// closeLimit is how long requests get to finish once everything that they wait for has ended.
const closeLimit = 2 * time.Second

// New returns a server that is not yet serving.
func New(handler http.Handler, journal *events.Journal) *http.Server {
	server := loopback.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer logPanic(journal)
		handler.ServeHTTP(w, r)
	}))
	server.ConnContext = withConn
	server.ErrorLog = log.New(serverLog{journal}, "", 0)
	// Shutdown would wait 5 s for a connection that has sent nothing yet.
	var silent sync.Map
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		connections.track(conn, state)
		if state == http.StateNew {
			silent.Store(conn, nil)
		} else {
			silent.Delete(conn)
		}
	}
	server.RegisterOnShutdown(func() {
		for conn := range silent.Range {
			_ = conn.(net.Conn).Close()
		}
	})
	return server
}

// Close ends a server within closeLimit.
func Close(server *http.Server) {
	ctx, cancel := context.WithTimeout(context.Background(), closeLimit)
	defer cancel()
	if server.Shutdown(ctx) != nil {
		_ = server.Close()
	}
}

// logPanic aborts the connection where gin's Recovery would finish a cut-off body as if it were whole.
func logPanic(journal *events.Journal) {
	cause := recover()
	if cause == nil {
		return
	}
	if err, ok := cause.(error); !ok || !errors.Is(err, http.ErrAbortHandler) {
		journal.Warn("daemon.bug", "", "a request hit a bug in gaiad, please report it: %v\n%s", cause, debug.Stack())
	}
	panic(http.ErrAbortHandler)
}

// serverLog takes net/http's own complaints.
type serverLog struct{ events *events.Journal }

func (l serverLog) Write(line []byte) (int, error) {
	record := l.events.Warn
	if bytes.Contains(line, []byte("TLS handshake error")) { // which anyone on the network can cause
		record = l.events.Routine
	}
	record("daemon.http", "", "%s", line)
	return len(line), nil
}

// Serve answers until the server or its listener is closed, and logs any other end.
func Serve(server *http.Server, listener net.Listener, journal *events.Journal) {
	err := server.Serve(listener)
	if !errors.Is(err, http.ErrServerClosed) && !errors.Is(err, net.ErrClosed) {
		journal.Warn("daemon.http", "", "gaiad no longer answers on %s: %v; run `gaiad restart`", listener.Addr(), err)
	}
}
