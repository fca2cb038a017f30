package openai

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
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
	route   route
	claim   claim
	caller  *caller
	meter   meter
	upload  upload
	fields  fields // of a request to generate, if its body is in memory

	noInterrupt bool

	waiting context.Context // ends when the caller leaves or is turned away
	endWait context.CancelCauseFunc

	turn     slot.Turn // nil unless the slot is held
	answered bool      // part of the server's answer has been passed on
}

func (x *exchange) serve() {
	defer x.upload.close()
	if err := x.run(); err != nil {
		x.caller.fail(err)
	}
}

func (x *exchange) run() error {
	if x.route.method == http.MethodPost {
		x.upload.dir = x.handler.options.Paths.InHost("")
		body := patientReader{x.request.Body, x.caller.control}
		if err := x.upload.receive(body, x.request.ContentLength, x.request.Header.Get("Content-Type")); err != nil {
			return err
		}
	}
	if x.upload.stream && x.route.events {
		x.caller.startKeepalives()
	}
	if err := x.prepareModel(); err != nil {
		return err
	}
	if x.route.events {
		x.fields = fieldsOf(&x.upload)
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
		err := x.attempt()
		if code := codeOf(err); !x.answered && (code == codeGone || code == codeKeyRefused || code == codeSwappedOut) {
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
	if x.turn == nil && (x.upload.model == "" || server.inCloud(x.handler.life, x.upload.model)) {
		return x.judge(server, x.ask(server, slot.Attempt{}, false))
	}
	if x.turn == nil {
		x.turn, err = x.enterSlot()
	}
	if err == nil {
		err = x.turn.Do(x.waiting, func(attempt slot.Attempt) error {
			server, err := x.findServer() // the wait may have been long
			if err != nil {
				return err
			}
			return x.judge(server, x.askInTurn(server, attempt))
		})
	}
	if errors.Is(err, context.Canceled) {
		return cmp.Or(context.Cause(x.waiting), err)
	}
	return err
}

func (x *exchange) findServer() (*server, error) {
	server, err := x.handler.servers.find(x.waiting)
	return server, cmp.Or(context.Cause(x.waiting), err)
}

// judge draws the consequences of a failure for the next attempt.
func (x *exchange) judge(server *server, err error) error {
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
	ctx, hangUp := context.WithTimeoutCause(x.handler.life, AnswerLimit, errTooSlow)
	defer hangUp()
	hangUpEarly := func() {
		if x.turn == nil || x.turn.Server().Cancels() {
			hangUp()
		}
	}
	defer context.AfterFunc(x.request.Context(), hangUpEarly)()
	defer attempt.OnInterrupt(hangUpEarly)()
	response, err := server.transport.RoundTrip(x.outgoing(ctx, server, x.fields.rewritten(assemble, attempt.ServerSlot)))
	if err != nil {
		return cmp.Or(context.Cause(ctx), server.gone("did not answer", err))
	}
	defer response.Body.Close()
	defer context.AfterFunc(x.request.Context(), hangUp)()
	defer attempt.OnInterrupt(hangUp)()

	if response.StatusCode >= http.StatusMultipleChoices {
		return server.errorInReply(response)
	}
	if id, one := strings.CutPrefix(x.request.URL.Path, modelPrefix); one {
		return x.pickModel(server, response.Body, id)
	}
	if assemble && isEventStream(response) {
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
	if x.route == listing {
		return server.request(ctx, http.MethodGet, "/models")
	}
	out := server.request(ctx, http.MethodPost, strings.TrimPrefix(x.request.URL.Path, apiPrefix))
	out.Header["Content-Type"] = []string{x.upload.contentType}
	out.Body, out.ContentLength = io.NopCloser(x.upload.reader()), x.upload.size
	if rewritten != nil {
		out.Body, out.ContentLength = io.NopCloser(bytes.NewReader(rewritten)), int64(len(rewritten))
	}
	return out
}

func isEventStream(response *http.Response) bool {
	return strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream")
}

func (x *exchange) passOnAssembled(server *server, response *http.Response) error {
	model := x.fields["model"]
	if x.turn.Server().Whole != nil {
		model = nil
	}
	reply, err := server.assemble(response.Body, model)
	if err != nil {
		return err
	}
	_ = x.turn.Protect() // the model is done, so an interruption has nothing left to gain
	response.Header = http.Header{"Content-Type": {jsonType}, "Content-Length": {strconv.Itoa(len(reply))}}
	x.note(response, false, reply)
	_ = x.caller.send(reply, false)
	return nil
}

// passOn forwards each piece of the answer as it arrives. The status waits for the first piece,
// because Lemonade refuses a stream with a 200 and an error event.
func (x *exchange) passOn(server *server, response *http.Response, attempt slot.Attempt) error {
	events := isEventStream(response)
	if !events {
		if x.caller.stopKeepalives(); x.caller.begun {
			return fault.New(http.StatusBadGateway, "the model server did not answer with the stream that was asked for")
		}
	}
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	for {
		size, err := response.Body.Read(buffer[:])
		piece, last := buffer[:size], errors.Is(err, io.EOF)
		if events && !x.answered {
			piece = withoutComments(piece) // they are no part of the answer, so it can still be run again
		}
		if events {
			if failure := server.errorInEvent(piece); failure != nil {
				return failure
			}
		}
		if len(piece) > 0 || last {
			if !x.answered && attempt.Commit != nil {
				if err := attempt.Commit(); err != nil {
					return err
				}
			}
			x.note(response, events, piece)
			if left := x.caller.send(piece, !last) != nil; left || last { // net/http flushes as the handler returns
				return nil // a caller that takes no more cannot be told anything
			}
		}
		if err != nil {
			return server.gone("broke off its answer", err)
		}
	}
}

// withoutComments drops the whole comment events that a piece of a stream begins with.
func withoutComments(piece []byte) []byte {
	for {
		event, rest, whole := bytes.Cut(piece, []byte("\n\n"))
		if !whole || !bytes.HasPrefix(event, []byte(":")) || bytes.Contains(event, []byte("\n")) {
			return piece
		}
		piece = rest
	}
}

// note readies the caller for a piece of the answer.
func (x *exchange) note(response *http.Response, events bool, piece []byte) {
	if !x.answered {
		x.answered = true
		if x.caller.stopKeepalives(); events {
			x.caller.beginEvents()
		} else {
			x.caller.beginBody(response)
		}
	}
	x.meter.see(piece, events)
	if events {
		x.caller.midEvent = !bytes.HasSuffix(piece, []byte("\n\n")) && !bytes.HasSuffix(piece, []byte("\r\n\r\n"))
	}
}

// pickModel answers for one model out of the list. Lemonade has management routes below a model's
// own, and llama-server has no such route at all.
func (x *exchange) pickModel(server *server, list io.Reader, id string) error {
	models, err := readList[json.RawMessage](list)
	if err != nil {
		return server.gone("gave no list of models", err)
	}
	for _, entry := range models {
		var model modelserver.Model
		if _ = json.Unmarshal(entry, &model); model.ID != "" && model.Is(id) {
			x.caller.writer.Header().Set("Content-Type", jsonType)
			_ = x.caller.send(entry, false)
			return nil
		}
	}
	return &refusal{code: "model_not_found", param: "model",
		cause: fault.New(http.StatusNotFound, "there is no model %q", plain.Cut(id, 200)).Fix("see GET /v1/models")}
}
