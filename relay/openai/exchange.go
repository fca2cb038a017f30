package openai

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"gaiad/internal/fault"
	"gaiad/internal/modelserver"
	"gaiad/internal/plain"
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
	upload  upload

	waiting context.Context // ends when the caller leaves or is turned away
	endWait context.CancelCauseFunc

	release  func() // nil unless the slot is held
	answered bool   // part of the server's answer has been passed on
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
	defer func() {
		if x.release != nil {
			x.release()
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

// attempt takes the slot if it is needed and not yet held, and asks the server once.
func (x *exchange) attempt() error {
	server, err := x.handler.servers.find(x.waiting)
	if model := x.upload.model; err == nil && x.release == nil && model != "" && !server.inCloud(x.handler.life, model) {
		if x.release, err = x.handler.options.Host.HoldSlot(x.waiting, x.claim.key, model, x.claim.priority); err == nil {
			server, err = x.handler.servers.find(x.waiting) // the wait may have been long
		}
	}
	if err = cmp.Or(context.Cause(x.waiting), err); err != nil {
		return err
	}
	err = x.ask(server)
	if code := codeOf(err); code == codeGone || code == codeKeyRefused {
		x.handler.servers.forget(server)
	}
	return err
}

// ask sends the request and passes the answer on. Lemonade finishes a load or a plain answer whether or
// not anyone still listens, so the holder of the slot waits for the reply even if its caller has left.
// A stream that has begun does stop when we hang up.
func (x *exchange) ask(server *server) error {
	ctx, hangUp := context.WithTimeoutCause(x.handler.life, AnswerLimit, errTooSlow)
	defer hangUp()
	if x.release == nil {
		defer context.AfterFunc(x.request.Context(), hangUp)()
	}
	response, err := server.transport.RoundTrip(x.outgoing(ctx, server))
	if err != nil {
		return cmp.Or(context.Cause(ctx), server.gone("did not answer", err))
	}
	defer response.Body.Close()
	if x.release != nil {
		defer context.AfterFunc(x.request.Context(), hangUp)()
	}

	if response.StatusCode >= http.StatusMultipleChoices {
		return server.errorInReply(response)
	}
	if id, one := strings.CutPrefix(x.request.URL.Path, modelPrefix); one {
		return x.pickModel(server, response.Body, id)
	}
	if err = x.passOn(server, response); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

func (x *exchange) outgoing(ctx context.Context, server *server) *http.Request {
	if x.route == listing {
		return server.request(ctx, http.MethodGet, "/models")
	}
	out := server.request(ctx, http.MethodPost, strings.TrimPrefix(x.request.URL.Path, apiPrefix))
	out.Header["Content-Type"] = []string{x.upload.contentType}
	out.Body, out.ContentLength = io.NopCloser(x.upload.reader()), x.upload.size
	return out
}

// passOn forwards each piece of the answer as it arrives. The status waits for the first piece,
// because Lemonade refuses a stream with a 200 and an error event.
func (x *exchange) passOn(server *server, response *http.Response) error {
	events := strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream")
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
		if events {
			if failure := server.errorInEvent(piece); failure != nil {
				return failure
			}
		}
		if size > 0 || last {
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
