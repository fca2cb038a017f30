package openai

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"gaiad/internal/fault"
	"gaiad/internal/modelserver"
	"gaiad/internal/plain"
	"gaiad/internal/slot"
)

const (
	// AnswerLimit is the longest that the model server may take over one request.
	AnswerLimit = 2 * time.Hour

	bufferSize = 32 << 10
)

var (
	buffers    = sync.Pool{New: func() any { return new([bufferSize]byte) }}
	errTooSlow = fault.New(http.StatusGatewayTimeout, "the model server did not finish its answer in %s", plain.Duration(AnswerLimit))
)

// exchange is one request and its answer.
type exchange struct {
	handler *Handler
	request *http.Request
	target  target
	claim   claim
	caller  *caller
	meter   meter
	upload  upload
	fields  fields // of a request to generate, if its body is in memory

	prefs    modelserver.Prefs
	model    string // as the broker knows it
	progress progress

	noInterrupt bool

	life    context.Context // bounds the calls to the model server; it outlasts a caller that leaves
	endLife context.CancelCauseFunc

	waiting context.Context // ends when the caller leaves or is turned away
	endWait context.CancelCauseFunc

	turn     slot.Turn // nil unless the slot is held
	answered bool      // part of the server's answer has been passed on

	pastFirstBlock bool // of a stream of Anthropic's
}

func (x *exchange) serve() {
	defer x.upload.close()
	var prefsErr error
	x.prefs, prefsErr = x.handler.prefs.get()
	err := x.run()
	if refused, ok := errors.AsType[*refusal](err); ok && prefsErr != nil && (refused.param == "model" || fault.Status(err) == http.StatusNotFound) {
		err = fault.New(http.StatusServiceUnavailable, "%w", prefsErr) // an alias or the default might have served it
	}
	if err != nil {
		x.caller.fail(err)
	}
}

func (x *exchange) run() error {
	if x.target.method == http.MethodPost {
		if err := x.receive(); err != nil {
			return x.causeOf(err)
		}
	}
	switch {
	case x.target.purpose == listing:
		return x.list()
	case x.target.dialect != ollama || !x.upload.wantsUnload():
	case x.onlyUnloads():
		return x.unload()
	default:
		defer func() {
			if x.answered {
				x.handler.unloadSoon(x.claim.key, x.model)
			}
		}()
	}
	return x.forward()
}

// receive reads the request, and begins the keepalives if it wants a stream.
func (x *exchange) receive() error {
	x.upload.dir = x.handler.options.Paths.InHost("")
	body, err := decompressed(deadlineReader{x.life, x.request.Body, x.caller.control}, x.request.Header.Get("Content-Encoding"))
	if err == nil {
		err = x.upload.receive(body, x.request.ContentLength, x.request.Header.Get("Content-Type"))
	}
	if err != nil {
		return err
	}
	if x.target.path == showPath && x.upload.scanned != nil {
		x.upload.model = cmp.Or(x.upload.model, x.upload.scanned.Value("name")) // the field's older name
	}
	if x.streams() {
		x.caller.startKeepalives()
	}
	if err := x.chooseModel(); err != nil {
		return err
	}
	if x.target.purpose == generation {
		x.fields = fieldsOf(&x.upload)
	}
	return nil
}

// streams reports whether the request asks for a stream, as Ollama's do unless they say otherwise.
func (x *exchange) streams() bool {
	return x.target.purpose == generation && (x.upload.stream || (x.target.dialect == ollama && x.upload.raw("stream") != "false"))
}

func (x *exchange) forward() error {
	if err := x.awaitDownload(); err != nil {
		return err
	}
	defer func() {
		if x.turn != nil {
			x.turn.Release()
		}
	}()
	return modelserver.Retry(x.waiting, func(previous error) error {
		if previous != nil {
			x.handler.options.Events.Routine("openai.resent", x.claim.key, "sending a request of %s once more: %s", x.claim.key, codeOf(previous))
		}
		if codeOf(previous) == codeCauseDropped && x.upload.scanned != nil {
			if err := x.upload.set("stream", "false"); err != nil { // a plain reply tells the cause
				return err
			}
		}
		err := x.attempt()
		if !x.answered && slices.Contains([]string{codeGone, codeKeyRefused, codeSwappedOut, codeCauseDropped}, codeOf(err)) {
			return modelserver.Transient(err)
		}
		return err
	})
}

// attempt takes the slot if it is needed and not yet held, and asks the server.
func (x *exchange) attempt() error {
	server, err := x.findServer()
	if err != nil {
		return err
	}
	if x.turn == nil && (x.target.purpose == counting || server.inCloud(x.life, x.model)) {
		return x.classifyError(server, x.ask(server, slot.Attempt{}, false))
	}
	if x.turn == nil {
		x.progress.waiting.Store(true)
		x.turn, err = x.enterSlot()
	}
	if err == nil {
		err = x.turn.Do(x.waiting, func(attempt slot.Attempt) error {
			x.progress.waiting.Store(false)
			defer x.progress.waiting.Store(true) // for another attempt, if any
			server, err := x.findServer()        // the wait may have been long
			if err != nil {
				return err
			}
			return x.classifyError(server, x.askInTurn(server, attempt))
		})
	}
	x.progress.waiting.Store(false)
	return x.causeOf(err)
}

// causeOf replaces a bare cancellation with the reason for it.
func (x *exchange) causeOf(err error) error {
	if errors.Is(err, context.Canceled) || (err != nil && x.life.Err() != nil) {
		return cmp.Or(context.Cause(x.waiting), err)
	}
	return err
}

func (x *exchange) findServer() (*server, error) {
	server, err := x.handler.servers.find(x.waiting)
	return server, cmp.Or(context.Cause(x.waiting), err)
}

// classifyError draws the consequences of a failure for the next attempt.
func (x *exchange) classifyError(server *server, err error) error {
	if code := codeOf(err); code == codeGone || code == codeKeyRefused {
		x.handler.servers.forget(server)
	}
	if _, itsOwn := errors.AsType[*refusal](err); itsOwn && fault.Status(err) == http.StatusInternalServerError {
		return slot.ServerError{Cause: err}
	}
	return err
}

// ask sends the request and passes the answer on. Lemonade finishes a load or a plain answer whether or
// not anyone still listens, so a holder of the slot waits for its reply even if the caller has left.
// A stream that has begun does stop when we hang up.
func (x *exchange) ask(server *server, attempt slot.Attempt, assemble bool) error {
	ctx, hangUp := context.WithTimeoutCause(x.life, AnswerLimit, errTooSlow)
	defer hangUp()
	hangUpEarly := func() {
		if x.turn == nil || x.turn.Server().Cancels() {
			hangUp()
		}
	}
	defer context.AfterFunc(x.request.Context(), hangUpEarly)()
	defer attempt.OnInterrupt(hangUpEarly)()
	var rewritten []byte
	if x.target.dialect == openAI || x.target.dialect == responses { // the others have no field for the server's slot
		rewritten = x.fields.rewritten(assemble, attempt.ServerSlot)
	}
	request := x.outgoing(ctx, server, rewritten)
	response, err := server.transport.RoundTrip(request)
	if err != nil {
		return cmp.Or(context.Cause(ctx), server.gone("did not answer", err))
	}
	defer response.Body.Close()
	defer context.AfterFunc(x.request.Context(), hangUp)()
	defer attempt.OnInterrupt(hangUp)()

	if response.StatusCode >= http.StatusMultipleChoices {
		return server.errorInReply(request, response)
	}
	if assemble && openAI.isStream(response) {
		err = x.passOnAssembled(server, response)
	} else {
		err = x.passOn(server, response, attempt)
	}
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

// outgoing sends the caller's own body unless rewritten is set.
func (x *exchange) outgoing(ctx context.Context, server *server, rewritten []byte) *http.Request {
	out := server.request(ctx, http.MethodPost, x.target.path)
	if x.target.dialect == anthropic {
		out.Header["Anthropic-Version"], out.Header["Anthropic-Beta"] = x.request.Header["Anthropic-Version"], x.request.Header["Anthropic-Beta"]
	}
	out.Header["Content-Type"] = []string{x.upload.contentType}
	out.Body, out.ContentLength = io.NopCloser(x.upload.reader()), x.upload.size
	if rewritten != nil {
		out.Body, out.ContentLength = io.NopCloser(bytes.NewReader(rewritten)), int64(len(rewritten))
	}
	return out
}
