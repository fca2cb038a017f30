package relay

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"gaiad/internal/fault"
	"gaiad/internal/jsonscan"
)

// smallBody is the most that is read whole, and so sent in one packet with its headers. A longer body streams while the response is read.
const smallBody = 4 << 10

// upload is the request's half of an exchange.
type upload struct {
	received atomic.Bool       // the client has sent its whole body
	fields   *jsonscan.Scanner // finds a query's run id; read it only after endUpload
	whole    []byte            // a small body
	streams  sync.WaitGroup    // ends when the transport has let go of a longer one
}

func (x *exchange) readSmallBody() (err error) {
	if x.isQuery {
		x.upload.fields = jsonscan.New("run_id", "memory")
	}
	if length := x.request.ContentLength; length >= 0 && length <= smallBody {
		x.upload.whole = make([]byte, length)
		_, err = io.ReadFull(bodyReader{exchange: x}, x.upload.whole)
		x.upload.received.Store(err == nil)
	}
	return err
}

func (x *exchange) outgoing() *http.Request {
	in := x.request
	header := make(http.Header, len(in.Header)+2)
	copyHeader(header, in.Header)
	delete(header, "Expect") // net/http has answered it
	header["Authorization"], header["Accept-Encoding"] = x.peer.authorization, []string{"identity"}
	if header["User-Agent"] == nil {
		header["User-Agent"] = []string{""} // keeps net/http from naming itself
	}
	target := in.RequestURI // as the client wrote it
	if !strings.HasPrefix(target, Prefix) {
		target = in.URL.RequestURI()
	}
	out := &http.Request{
		Method: in.Method, URL: &url.URL{Scheme: "http", Host: x.peer.address, Opaque: target}, Header: header,
		ContentLength: in.ContentLength, TransferEncoding: in.TransferEncoding,
	}
	switch { // with no GetBody, the transport never sends a body twice
	case len(x.upload.whole) > 0:
		out.Body = io.NopCloser(bytes.NewReader(x.upload.whole))
	case in.ContentLength != 0:
		_ = x.client.EnableFullDuplex() // or the first flush would swallow the rest of the body
		x.upload.streams.Add(1)
		out.Body = bodyReader{x, sync.OnceFunc(x.upload.streams.Done)}
	}
	if !x.isQuery {
		return out.WithContext(x.ctx)
	}
	return out.WithContext(httptrace.WithClientTrace(x.ctx, &httptrace.ClientTrace{GotConn: x.keepOpen}))
}

func (x *exchange) keepOpen(got httptrace.GotConnInfo) {
	if x.conn != nil {
		x.conn.release()
	}
	x.conn = got.Conn.(*sharedConn)
	x.conn.users.Add(1)
}

// endUpload stops a body that is still streaming.
func (x *exchange) endUpload() {
	if !x.upload.received.Load() {
		// This spoils the client's connection for another request, which respond has ruled out.
		_ = x.client.SetReadDeadline(time.Unix(1, 0))
	}
	x.upload.streams.Wait()
}

// bodyReader reads the client's body. An upload that moves is not silence.
type bodyReader struct {
	*exchange
	closed func()
}

func (r bodyReader) Read(buffer []byte) (int, error) {
	size, err := r.request.Body.Read(buffer)
	if r.upload.fields != nil {
		_, _ = r.upload.fields.Write(buffer[:size])
		r.noteRunID()
		r.notePrivacy()
	}
	switch {
	case errors.Is(err, io.EOF):
		r.upload.received.Store(true)
	case err != nil:
		r.cancel(fault.New(http.StatusBadRequest, "cannot read the request body: %w", err))
	default:
		r.silence.Reset(r.idleLimit)
	}
	return size, err
}

func (r bodyReader) Close() error {
	r.closed()
	return nil
}
