package gateway

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/modelserver"
	"gaiad/internal/sse"
)

const (
	// keepaliveEvery is also the wait before the first, which settles the status at 200.
	keepaliveEvery = 5 * time.Second
	// callerPatience bounds each read and write, so that a stalled caller cannot keep the slot.
	callerPatience = 30 * time.Second
)

// reply is the caller's end of an exchange.
type reply struct {
	wire     *wire
	verbatim bool // the server's refusals are passed on as they are
	writer   http.ResponseWriter
	control  *http.ResponseController
	reading  atomic.Bool // a read of the caller's body is under way

	mu        sync.Mutex // while there is a keepalive timer, guards the rest and the writer
	keepalive *time.Timer
	streams   bool // the caller has asked for a stream
	begun     bool // the status has been sent
	midEvent  bool // what has been sent is no event stream, or stops inside an event
}

func newReply(w http.ResponseWriter, d *wire) *reply {
	return &reply{wire: d, writer: w, control: http.NewResponseController(w)}
}

// deadlineReader reads the caller's body.
type deadlineReader struct {
	ctx   context.Context
	body  io.Reader
	reply *reply
}

// Read leaves no deadline behind: net/http clears it at the end of the body.
func (r deadlineReader) Read(buffer []byte) (int, error) {
	r.reply.reading.Store(true)
	defer r.reply.reading.Store(false)
	if r.ctx.Err() != nil {
		return 0, context.Cause(r.ctx)
	}
	_ = r.reply.control.SetReadDeadline(time.Now().Add(callerPatience))
	return r.body.Read(buffer)
}

// hurry soon ends a read or a write that the caller is holding up.
func (r *reply) hurry() {
	deadline := time.Now().Add(cancelPatience)
	_ = r.control.SetWriteDeadline(deadline)
	if r.reading.Load() { // after the body, net/http would take it for a hang-up, and cancel the connection's later requests too
		_ = r.control.SetReadDeadline(deadline)
	}
}

// startKeepalives fills the wait for a stream, in the queue or during a load.
func (r *reply) startKeepalives() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.streams = true
	r.keepalive = time.AfterFunc(keepaliveEvery, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.keepalive != nil {
			r.beginEvents()
			_ = r.send([]byte(r.wire.keepalive), true) // a failure ends the request's context
			r.keepalive.Reset(keepaliveEvery)
		}
	})
}

// stopKeepalives hands the writer back to the request's own goroutine.
func (r *reply) stopKeepalives() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.keepalive != nil {
		r.keepalive.Stop()
		r.keepalive = nil
	}
}

func (r *reply) beginEvents() {
	if !r.begun {
		r.begun = true
		sse.SetHeaders(r.writer.Header())
		if r.wire.contentType != serverSentEvents {
			r.writer.Header().Set("Content-Type", r.wire.contentType)
		}
		r.writer.WriteHeader(http.StatusOK)
	}
}

// beginBody passes on the headers that describe a body, and none that describe the server.
func (r *reply) beginBody(response *http.Response) {
	r.begun, r.midEvent = true, true
	header := r.writer.Header()
	for _, name := range []string{"Content-Type", "Content-Length", "Content-Encoding", "Content-Disposition"} {
		header[name] = response.Header[name]
	}
	r.writer.WriteHeader(response.StatusCode)
}

// allowWrite comes just before a write, since an earlier deadline may have passed while gaiad was at work.
func (r *reply) allowWrite() { _ = r.control.SetWriteDeadline(time.Now().Add(callerPatience)) }

func (r *reply) send(piece []byte, flush bool) error {
	r.allowWrite()
	if _, err := r.writer.Write(piece); err != nil || !flush {
		return err
	}
	return r.control.Flush()
}

// sendWait tells the built-in agent what its request waits for.
func (r *reply) sendWait(wait client.Progress) {
	// A failure ends the request's context.
	_ = r.sendEvents([]byte("event: " + modelserver.WaitEvent + "\ndata: " + string(jsonLine(wait)) + "\n"))
}

// sendEvents sends whole events. Keepalives go on filling any silence between them.
func (r *reply) sendEvents(events []byte) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.keepalive != nil {
		r.keepalive.Reset(keepaliveEvery)
	}
	r.beginEvents()
	return r.send(events, true)
}

// sendWhole answers with JSON that gaiad has at hand.
func (r *reply) sendWhole(reply []byte) {
	r.stopKeepalives()
	if !r.begun {
		r.writer.Header().Set("Content-Type", jsonType)
	}
	_ = r.send(reply, false)
}

// fail tells the caller of err in whichever way is still open.
func (r *reply) fail(err error) {
	r.stopKeepalives()
	said, _ := errors.AsType[*refusal](err)
	switch {
	case r.verbatim && said != nil && said.original != nil && !r.midEvent:
		r.passRefusal(said.original, fault.Status(err))
	case !r.begun:
		r.allowWrite()
		r.wire.writeError(r.writer, err)
	case r.midEvent:
		panic(http.ErrAbortHandler) // a clean end would pass off part of an answer as the whole
	default:
		_ = r.send(r.wire.ending(err), false)
	}
}

func (r *reply) passRefusal(said *original, status int) {
	if r.streams && (said.status == http.StatusOK || r.begun) {
		r.beginEvents()
		_ = r.send(slices.Concat([]byte("data: "), bytes.TrimSpace(said.body), []byte("\n\n")), false)
		return
	}
	r.writer.Header().Set("Content-Type", jsonType)
	if said.status != http.StatusOK {
		status = said.status
	}
	r.writer.WriteHeader(status)
	_ = r.send(said.body, false)
}
