package relay

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"gaiad/internal/fault"
	"gaiad/internal/plain"
)

// lastWriteLimit is how long an interrupted response waits for a client that is not reading.
const lastWriteLimit = 2 * time.Second

// An agent that sends no headers for freezeCheck is probed, and counts as frozen after freezeProbes failures.
const (
	freezeCheck  = 2 * time.Second
	freezeProbes = 3
)

// buffers are held only while bytes are moving, so a quiet stream costs none.
var buffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// exchange is one request and its response.
type exchange struct {
	relay     *Relay
	writer    http.ResponseWriter
	client    *http.ResponseController
	request   *http.Request
	agent     string
	isQuery   bool
	idleLimit time.Duration
	heldBy    *hold
	progress  *progress // nil unless isQuery

	ctx    context.Context // ends when the client leaves, or with the cause given to interrupt
	cancel context.CancelCauseFunc

	peer   *peer
	conn   *upstreamConn
	upload upload
	status int // 0 until the client has its status line
}

// interrupt ends the exchange from outside. The client is told cause, where that is still possible.
func (x *exchange) interrupt(cause error) {
	x.cancel(cause)
	deadline := time.Now().Add(lastWriteLimit)
	_ = x.client.SetWriteDeadline(deadline)
	if !x.upload.received.Load() {
		_ = x.client.SetReadDeadline(deadline)
	}
}

// run returns an error only while the client can still be answered with it.
func (x *exchange) run() (err error) {
	x.awaitRelease()
	x.peer, x.conn, err = x.relay.reach(x.ctx, x.agent)
	if err != nil {
		return cmp.Or(context.Cause(x.ctx), err)
	}
	return x.exchangeOverConn()
}

// exchangeOverConn sends the request over the connection, forwards the response, and keeps or closes the connection.
func (x *exchange) exchangeOverConn() error {
	reusable := false
	stopWatching := context.AfterFunc(x.ctx, x.unblock)
	defer func() {
		untouched := stopWatching()
		uploaded := x.endUpload()
		if uploaded && untouched && reusable {
			x.peer.keepIdle(x.conn)
		} else {
			_ = x.conn.Close()
		}
	}()

	answered := x.watchForFreeze()
	response, err := x.roundTrip() //nolint:bodyclose // that would read it to its end; the connection is closed instead
	answered()
	if err != nil {
		if x.isQuery {
			x.cancelRun("")
		}
		return cmp.Or(context.Cause(x.ctx), noAnswer(x.agent, x.peer.Target))
	}
	err = x.respond(response)
	if err == nil {
		reusable = !response.Close && x.conn.reader.Buffered() == 0
		return nil
	}
	if errors.Is(err, errEnded) {
		return nil
	}
	if x.status != 0 {
		panic(http.ErrAbortHandler) // a clean end would pass off part of a body as the whole
	}
	clear(x.writer.Header())
	return cmp.Or(context.Cause(x.ctx), error(fault.New(http.StatusBadGateway,
		"the sidecar for agent %q dropped the connection mid-response", x.agent).Fix("see its logs in %s", x.peer.LogDir)))
}

// watchForFreeze makes up for the health probe that a request to a recently heard agent skips.
// Without it, one that had frozen since would keep its client waiting for the whole idle limit.
func (x *exchange) watchForFreeze() (answered func()) {
	var done atomic.Bool
	timer := time.AfterFunc(freezeCheck, func() {
		for range freezeProbes {
			if done.Load() || x.peer.checkHealth() == nil {
				return
			}
		}
		if !done.Load() {
			x.relay.options.Agents.Suspect(x.agent)
			x.cancel(fault.New(http.StatusServiceUnavailable, "the sidecar for agent %q is alive but did not answer", x.agent).
				Fix("try again; gaiad restarts it if it stays silent"))
		}
	})
	return func() {
		done.Store(true)
		timer.Stop()
	}
}

// unblock wakes whatever waits on the sidecar, and leaves the connection open for now.
func (x *exchange) unblock() { _ = x.conn.SetDeadline(time.Unix(1, 0)) }

// resetIdleDeadline starts the idle limit afresh.
func (x *exchange) resetIdleDeadline() error {
	_ = x.conn.SetDeadline(time.Now().Add(x.idleLimit))
	if err := x.ctx.Err(); err != nil {
		x.unblock() // the line above may have undone it
		return err
	}
	return nil
}

func (x *exchange) roundTrip() (*http.Response, error) {
	if err := x.resetIdleDeadline(); err != nil {
		return nil, err
	}
	if err := x.startUpload(); err != nil {
		return nil, err
	}
	for {
		response, err := http.ReadResponse(x.conn.reader, x.request)
		if err != nil || response.StatusCode >= http.StatusOK {
			return response, err
		}
	}
}

func (x *exchange) respond(response *http.Response) error {
	x.peer.noteHeard()
	header := x.writer.Header()
	copyHeader(header, response.Header)
	delete(header, "Date")
	delete(header, "Server")
	if header["Content-Type"] == nil {
		header["Content-Type"] = nil // keeps net/http from guessing one
	}
	if !x.upload.received.Load() {
		header.Set("Connection", "close") // see endUpload
	}

	const eventStream = "text/event-stream"
	kind := response.Header.Get("Content-Type")
	if !strings.EqualFold(kind[:min(len(kind), len(eventStream))], eventStream) {
		return x.copyBody(response, nil)
	}
	x.relay.streams.Add(1)
	defer x.relay.streams.Add(-1)
	if x.isQuery && cmp.Or(header.Get("Content-Encoding"), "identity") == "identity" {
		return x.copyQuery(response)
	}
	return x.copyBody(response, nil)
}

func (x *exchange) sendHeader(status int) {
	if x.status == 0 {
		x.status = status
		x.writer.WriteHeader(status)
	}
}

// copyBody forwards each piece as it arrives. The watcher, if any, reads along.
func (x *exchange) copyBody(response *http.Response, watcher *watcher) error {
	if response.Body == http.NoBody {
		x.sendHeader(response.StatusCode)
		return nil
	}
	// A stream may be silent for long. A body of known length follows at once, and shares the headers' packet.
	if response.ContentLength < 0 && x.conn.reader.Buffered() == 0 {
		x.sendHeader(response.StatusCode)
		if err := x.flush(); err != nil {
			return err
		}
	}
	for {
		if err := x.resetIdleDeadline(); err != nil {
			return err
		}
		if _, err := x.conn.reader.Peek(1); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if err := x.copyPiece(response, watcher); errors.Is(err, io.EOF) {
			x.sendHeader(response.StatusCode)
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (x *exchange) copyPiece(response *http.Response, watcher *watcher) error {
	buffer := buffers.Get().(*[32 << 10]byte)
	defer buffers.Put(buffer)
	size, readErr := response.Body.Read(buffer[:])
	if size == 0 {
		return readErr
	}
	now := x.peer.noteHeard()
	x.sendHeader(response.StatusCode)
	_, _ = x.writer.Write(buffer[:size]) // a failure shows in the flush
	if watcher != nil {
		watcher.watch(buffer[:size])
		x.notePiece(buffer[:size], now)
	}
	if errors.Is(readErr, io.EOF) {
		return readErr // net/http flushes as the handler returns
	}
	return cmp.Or(x.flush(), readErr)
}

// flush treats a failure as the client leaving, which net/http may not have noticed yet.
func (x *exchange) flush() error {
	err := x.client.Flush()
	if err != nil {
		x.cancel(nil)
	}
	return err
}

// truncationReason explains, to the person who asked, a response that ended early with err.
func (x *exchange) truncationReason(err error) string {
	switch {
	case x.ctx.Err() != nil:
		return "The reply was cut short: " + context.Cause(x.ctx).Error() + "."
	case errors.Is(err, os.ErrDeadlineExceeded):
		return "The " + x.agent + " agent said nothing for " + plain.Duration(x.idleLimit) + ". Its logs are in " + x.peer.LogDir
	}
	return "The " + x.agent + " agent went away before it finished its reply. Its logs are in " + x.peer.LogDir
}

// copyHeader leaves out the headers that concern one connection only.
func copyHeader(to, from http.Header) {
	for name, values := range from {
		switch name {
		case "Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Te", "Trailer", "Trailers", "Transfer-Encoding", "Upgrade":
		default:
			to[name] = values
		}
	}
}
