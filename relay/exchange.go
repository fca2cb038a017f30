package relay

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"gaiad/internal/fault"
	"gaiad/internal/loopback"
	"gaiad/internal/plain"
)

// lastWriteLimit is how long an interrupted response waits for a client that is not reading.
const lastWriteLimit = 2 * time.Second

// An agent that sends no headers for freezeCheck is probed, and counts as frozen after freezeProbes failures.
const (
	freezeCheck  = 2 * time.Second
	freezeProbes = 3
)

var buffers = sync.Pool{New: func() any { return new([16 << 10]byte) }}

var errSilent = errors.New("the agent fell silent")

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

	peer    *peer
	conn    *sharedConn // that a query keeps open
	silence *time.Timer // ends the exchange after the idle limit
	upload  upload
	status  int // 0 until the client has its status line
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

// allowLastWrite renews interrupt's deadline, which gaiad's own work may have used up, as when an agent is slow to take a cancel.
func (x *exchange) allowLastWrite() {
	if x.ctx.Err() != nil {
		_ = x.client.SetWriteDeadline(time.Now().Add(lastWriteLimit))
	}
}

// run returns an error only while the client can still be answered with it.
func (x *exchange) run() error {
	x.awaitRelease()
	x.silence = time.AfterFunc(x.idleLimit, func() { x.interrupt(errSilent) })
	defer x.finish()
	response, err := x.open()
	if err != nil {
		return err
	}
	defer response.Body.Close()
	err = x.respond(response)
	if err == nil || errors.Is(err, errEnded) {
		return nil
	}
	if x.status != 0 {
		panic(http.ErrAbortHandler) // a clean end would pass off part of a body as the whole
	}
	clear(x.writer.Header())
	return x.causeOr(fault.New(http.StatusBadGateway, "the sidecar for agent %q dropped the connection mid-response", x.agent).
		Fix("see its logs in %s", x.peer.LogDir))
}

// open sends the request. A sidecar that refuses the connection has died, and is restarted once: nothing was sent to it.
func (x *exchange) open() (*http.Response, error) {
	if err := x.readSmallBody(); err != nil {
		return nil, x.causeOr(err)
	}
	for refusedPort := 0; ; refusedPort = x.peer.Port {
		var err error
		x.peer, err = x.relay.reach(x.ctx, x.agent, refusedPort)
		if err != nil {
			return nil, x.causeOr(err)
		}
		answered := x.watchForFreeze()
		response, err := x.relay.transport.RoundTrip(x.outgoing())
		answered()
		switch {
		case err == nil:
			return response, nil
		case !loopback.IsDialError(err) && x.isQuery:
			x.cancelRun("")
		case loopback.IsDialError(err) && isGone(err) && refusedPort == 0:
			continue
		}
		return nil, x.causeOr(noAnswer(x.agent, x.peer.Sidecar))
	}
}

// causeOr is why the exchange was ended from outside, if it was. Silence is only one more way not to answer.
func (x *exchange) causeOr(failure error) error {
	if cause := context.Cause(x.ctx); cause != nil && !errors.Is(cause, errSilent) {
		return cause
	}
	return failure
}

func (x *exchange) finish() {
	x.endUpload()
	x.silence.Stop()
	if x.conn != nil {
		x.conn.release()
	}
}

// watchForFreeze makes up for the health probe that a request to a recently heard agent skips.
// Without it, one that had frozen since would keep its client waiting for the whole idle limit.
func (x *exchange) watchForFreeze() (answered func()) {
	var done atomic.Bool
	peer := x.peer
	timer := time.AfterFunc(freezeCheck, func() {
		for range freezeProbes {
			if done.Load() || peer.checkHealth() == nil {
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
	// A stream may be silent for long. A body of known length follows at once, and shares the headers' packet.
	if response.ContentLength < 0 {
		x.sendHeader(response.StatusCode)
		if err := x.flush(); err != nil {
			return err
		}
	}
	buffer := buffers.Get().(*[16 << 10]byte)
	defer buffers.Put(buffer)
	for {
		size, err := response.Body.Read(buffer[:])
		ended := errors.Is(err, io.EOF)
		if size > 0 || ended {
			x.sendHeader(response.StatusCode)
			x.pass(buffer[:size], watcher)
		}
		if ended {
			return nil // net/http flushes as the handler returns
		}
		if size > 0 {
			err = cmp.Or(x.flush(), err)
		}
		if err != nil {
			return err
		}
	}
}

func (x *exchange) pass(piece []byte, watcher *watcher) {
	if len(piece) == 0 {
		return
	}
	now := x.peer.noteHeard()
	x.silence.Reset(x.idleLimit)
	_, _ = x.writer.Write(piece) // a failure shows in the flush
	if watcher != nil {
		watcher.watch(piece)
		x.notePiece(piece, now)
	}
}

// flush treats a failure as the client leaving, which net/http may not have noticed yet.
func (x *exchange) flush() error {
	err := x.client.Flush()
	if err != nil {
		x.cancel(nil)
	}
	return err
}

// truncationReason explains, to the person who asked, a response that ended early.
func (x *exchange) truncationReason() string {
	switch cause := context.Cause(x.ctx); {
	case errors.Is(cause, errSilent):
		return "The " + x.agent + " agent said nothing for " + plain.Duration(x.idleLimit) + ". Its logs are in " + x.peer.LogDir
	case cause != nil:
		return "The reply was cut short: " + cause.Error() + "."
	}
	return "The " + x.agent + " agent went away before it finished its reply. Its logs are in " + x.peer.LogDir
}

// hopByHop are the headers that concern one connection only.
var hopByHop = []string{
	"Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Te", "Trailer", "Trailers", "Transfer-Encoding", "Upgrade",
}

func copyHeader(to, from http.Header) {
	for name, values := range from {
		if !slices.Contains(hopByHop, name) {
			to[name] = values
		}
	}
}
