package httpserver

import (
	"context"
	"crypto/tls"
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

// LimitSendBuffer makes a write soon block if the caller of a stream has stopped reading. The system would take minutes of tokens first.
func LimitSendBuffer(r *http.Request) {
	conn := r.Context().Value(connKey{})
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	if socket, ok := conn.(*net.TCPConn); ok {
		_ = socket.SetWriteBuffer(16 << 10) // without it, such a caller is only found later
	}
}
