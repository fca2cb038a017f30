package loopback

import (
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"
)

// bodyGrace is how long the rest of a body may take once its request has been answered.
// It spares a caller that is still sending a reset, which could cost it the answer.
const bodyGrace = 500 * time.Millisecond

// NewServer returns a server with limits on headers and on bodies that nobody wants, and none on streams.
func NewServer(handler http.Handler) *http.Server {
	return &http.Server{
		Handler:           withoutAwaitingBody(handler),
		MaxHeaderBytes:    64 << 10,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
	}
}

// withoutAwaitingBody is needed because net/http reads what a handler has left of a body before it sends the answer,
// and without a limit. A caller that was refused could so hold its connection for ever.
func withoutAwaitingBody(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength == 0 {
			handler.ServeHTTP(w, r)
			return
		}
		if r.Method == http.MethodGet { // a long answer, such as a page, would start that reading inside the handler
			w.Header().Set("Connection", "close")
		}
		body, request := &trackedBody{ReadCloser: r.Body}, *r // a copy, as net/http looks at its own request's body
		request.Body = body
		handler.ServeHTTP(w, &request)
		if !body.ended.Load() {
			_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyGrace))
		}
	})
}

type trackedBody struct {
	io.ReadCloser
	ended atomic.Bool
}

func (b *trackedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) {
		b.ended.Store(true)
	}
	return n, err
}
