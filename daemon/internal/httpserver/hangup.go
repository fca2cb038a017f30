package httpserver

import (
	"context"
	"net"
	"net/http"
	"syscall"
)

type connKey struct{}

func withConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, conn)
}

// HungUp reports whether a caller whose body has been read has closed its connection.
// The request's context says so too, but only once another goroutine has run.
func HungUp(r *http.Request) bool {
	closed := r.Context().Err() != nil
	conn, ok := r.Context().Value(connKey{}).(syscall.Conn)
	if closed || !ok {
		return closed
	}
	raw, err := conn.SyscallConn()
	if err == nil {
		err = raw.Control(func(socket uintptr) { closed = atEOF(socket) })
	}
	return closed || err != nil
}
