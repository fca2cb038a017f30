package daemon

import (
	"context"
	"log"
	"net"
	"net/http"
	"sync"
	"time"

	"gaiad/internal/events"
	"gaiad/internal/loopback"
)

// closeLimit is how long requests get to finish once everything that they wait for has ended.
const closeLimit = 2 * time.Second

func (d *daemon) newServer(handler http.Handler) *http.Server {
	server := loopback.NewServer(handler)
	server.ErrorLog = log.New(serverLog{d.events}, "", 0)
	// Shutdown would wait 5 s for a connection that has sent nothing yet.
	var silent sync.Map
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			openConnections.Add(1)
			silent.Store(conn, nil)
		case http.StateActive:
			silent.Delete(conn)
		case http.StateClosed:
			openConnections.Add(-1)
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

func closeServer(server *http.Server) {
	ctx, cancel := context.WithTimeout(context.Background(), closeLimit)
	defer cancel()
	if server.Shutdown(ctx) != nil {
		_ = server.Close()
	}
}

// serverLog takes net/http's own complaints.
type serverLog struct{ events *events.Journal }

func (l serverLog) Write(line []byte) (int, error) {
	l.events.Warn("daemon.http", "", "%s", line)
	return len(line), nil
}
