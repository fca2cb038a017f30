package openai

import (
	"context"
	"io"
	"net/http"
	"sync"
	"time"

	"gaiad/internal/sse"
)

const (
	// keepaliveEvery is also the wait before the first, which settles the status at 200.
	keepaliveEvery = 5 * time.Second
	// callerPatience bounds each read and write, so that a stalled caller cannot keep the slot.
	callerPatience = 30 * time.Second
)

// caller is the app's end of an exchange.
type caller struct {
	dialect *dialect
	writer  http.ResponseWriter
	control *http.ResponseController

	mu        sync.Mutex // while there is a keepalive timer, guards the rest and the writer
	keepalive *time.Timer
	begun     bool // the status has been sent
	midEvent  bool // what has been sent is no event stream, or stops inside an event
}

func newCaller(w http.ResponseWriter, d *dialect) *caller {
	return &caller{dialect: d, writer: w, control: http.NewResponseController(w)}
}

// deadlineReader reads the caller's body.
type deadlineReader struct {
	ctx     context.Context
	body    io.Reader
	control *http.ResponseController
}

// Read leaves no deadline behind: net/http clears it at the end of the body.
func (r deadlineReader) Read(buffer []byte) (int, error) {
	if r.ctx.Err() != nil {
		return 0, context.Cause(r.ctx)
	}
	_ = r.control.SetReadDeadline(time.Now().Add(callerPatience))
	return r.body.Read(buffer)
}

// startKeepalives fills the wait for a stream, in the queue or during a load.
func (c *caller) startKeepalives() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.keepalive = time.AfterFunc(keepaliveEvery, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.keepalive != nil {
			c.beginEvents()
			_ = c.send([]byte(c.dialect.keepalive), true) // a failure ends the request's context
			c.keepalive.Reset(keepaliveEvery)
		}
	})
}

// stopKeepalives hands the writer back to the request's own goroutine.
func (c *caller) stopKeepalives() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.keepalive != nil {
		c.keepalive.Stop()
		c.keepalive = nil
	}
}

func (c *caller) beginEvents() {
	if !c.begun {
		c.begun = true
		sse.SetHeaders(c.writer.Header())
		if c.dialect.framing != serverSentEvents {
			c.writer.Header().Set("Content-Type", c.dialect.contentType)
		}
		c.writer.WriteHeader(http.StatusOK)
	}
}

// beginBody passes on the headers that describe a body, and none that describe the server.
func (c *caller) beginBody(response *http.Response) {
	c.begun, c.midEvent = true, true
	header := c.writer.Header()
	for _, name := range []string{"Content-Type", "Content-Length", "Content-Encoding", "Content-Disposition"} {
		header[name] = response.Header[name]
	}
	c.writer.WriteHeader(response.StatusCode)
}

func (c *caller) send(piece []byte, flush bool) error {
	_ = c.control.SetWriteDeadline(time.Now().Add(callerPatience))
	if _, err := c.writer.Write(piece); err != nil || !flush {
		return err
	}
	return c.control.Flush()
}

// sendWhole answers with JSON that gaiad has at hand.
func (c *caller) sendWhole(reply []byte) {
	c.stopKeepalives()
	if !c.begun {
		c.writer.Header().Set("Content-Type", jsonType)
	}
	_ = c.send(reply, false)
}

// fail tells the caller of err in whichever way is still open.
func (c *caller) fail(err error) {
	c.stopKeepalives()
	switch {
	case !c.begun:
		c.dialect.writeError(c.writer, err)
	case c.midEvent:
		panic(http.ErrAbortHandler) // a clean end would pass off part of an answer as the whole
	default:
		_ = c.send(c.dialect.ending(err), false)
	}
}
