package relay

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"gaiad/internal/fault"
	"gaiad/internal/jsonscan"
)

// smallBody is the most that is read whole and sent with its headers. Any socket buffer takes that
// much, so the write cannot block. A longer body streams while the response is read.
const smallBody = 4 << 10

var (
	writers  = sync.Pool{New: func() any { return bufio.NewWriter(nil) }}
	identity = []string{"identity"}
	noAgent  = []string{""} // keeps net/http from naming itself
)

// upload is the request's half of an exchange.
type upload struct {
	received atomic.Bool       // the client has sent its whole body
	fields   *jsonscan.Scanner // finds a query's run id; read it only after endUpload
	done     chan struct{}     // nil unless the body streams
	err      error
}

func (x *exchange) startUpload() error {
	out := x.outgoing()
	if x.isQuery {
		x.upload.fields = jsonscan.New("run_id")
	}
	switch length := x.request.ContentLength; {
	case length == 0:
		x.upload.received.Store(true)
	case length > 0 && length <= smallBody:
		body := make([]byte, length)
		if _, err := io.ReadFull(bodyReader{x}, body); err != nil {
			return err
		}
		x.upload.received.Store(true)
		out.Body = io.NopCloser(bytes.NewReader(body))
	default:
		_ = x.client.EnableFullDuplex() // or the first flush would swallow the rest of the body
		out.Body = io.NopCloser(bodyReader{x})
		x.upload.done = make(chan struct{})
		go func() {
			defer close(x.upload.done)
			x.upload.err = x.conn.send(out) // a sidecar that stops reading may still have answered
		}()
		return nil
	}
	return x.conn.send(out)
}

func (x *exchange) outgoing() *http.Request {
	in := x.request
	header := make(http.Header, len(in.Header)+2)
	copyHeader(header, in.Header)
	delete(header, "Expect") // net/http has answered it
	header["Authorization"], header["Accept-Encoding"] = x.peer.authorization, identity
	if header["User-Agent"] == nil {
		header["User-Agent"] = noAgent
	}
	target := in.RequestURI // as the client wrote it
	if !strings.HasPrefix(target, Prefix) {
		target = in.URL.RequestURI()
	}
	return &http.Request{
		Method: in.Method, URL: &url.URL{Opaque: target}, Host: x.peer.address, Header: header,
		ContentLength: in.ContentLength, TransferEncoding: in.TransferEncoding,
	}
}

func (l *upstreamConn) send(request *http.Request) error {
	writer := writers.Get().(*bufio.Writer)
	writer.Reset(l.Conn)
	defer func() {
		writer.Reset(nil)
		writers.Put(writer)
	}()
	if err := request.Write(writer); err != nil {
		return err
	}
	return writer.Flush()
}

// endUpload stops a body that is still streaming, and reports whether all of it reached the sidecar.
func (x *exchange) endUpload() bool {
	if x.upload.done == nil {
		return true
	}
	if !x.upload.received.Load() {
		// This spoils the client's connection for another request, which respond has ruled out.
		_ = x.client.SetReadDeadline(time.Unix(1, 0))
	}
	for {
		select {
		case <-x.upload.done:
			return x.upload.err == nil
		case <-time.After(10 * time.Millisecond):
			x.unblock()
		}
	}
}

// bodyReader reads the client's body. An upload that moves is not silence.
type bodyReader struct{ *exchange }

func (r bodyReader) Read(buffer []byte) (int, error) {
	size, err := r.request.Body.Read(buffer)
	if r.upload.fields != nil {
		_, _ = r.upload.fields.Write(buffer[:size])
		r.noteRunID()
	}
	switch {
	case errors.Is(err, io.EOF):
		r.upload.received.Store(true)
	case err != nil:
		r.cancel(fault.New(http.StatusBadRequest, "cannot read the request body: %w", err))
	default:
		err = r.resetIdleDeadline()
	}
	return size, err
}
