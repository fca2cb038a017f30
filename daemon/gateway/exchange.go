package gateway

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"gaiad/broker"
	"gaiad/daemon/gateway/dialect"
	"gaiad/daemon/internal/httpserver"
	"gaiad/daemon/models"
	"gaiad/internal/fault"
	"gaiad/internal/modelserver"
	"gaiad/internal/plain"
)

const (
	// AnswerLimit is the longest that the model server may take over one request.
	AnswerLimit = 2 * time.Hour

	bufferSize = 32 << 10
	maxHeld    = 64 << 20 // of a request that is translated, or of an answer that is held until it is whole
)

var (
	buffers    = sync.Pool{New: func() any { return new([bufferSize]byte) }}
	errTooSlow = fault.New(http.StatusGatewayTimeout, "the model server did not finish its answer in %s", plain.Duration(AnswerLimit))
)

// exchange is one request and its answer.
type exchange struct {
	gateway *Gateway
	request *http.Request
	target  target
	caller  Caller
	reply   *reply
	meter   meter
	upload  upload

	path    string                       // at which the server takes the request
	chat    *dialect.Request             // nil unless gaiad has read it as a chat or a completion
	convert func([]byte) ([]byte, error) // for a whole reply that the caller's dialect writes differently

	model     string         // as the server spells it
	recipe    string         // what runs it, if the main server is a Lemonade
	remote    *models.Remote // nil for the main server
	broker    *broker.Broker // its server's queue; nil if that needs none
	fallsBack atomic.Bool    // another model can still answer in this one's place
	size      size
	progress  progress

	life    context.Context // bounds the calls to the model server; it outlasts a caller that leaves
	endLife context.CancelCauseFunc
	waiting context.Context // ends when the caller leaves or is turned away
	endWait context.CancelCauseFunc

	turn     *broker.Turn // nil unless the slot is held
	seating  *seating     // nil unless llama-server is writing an answer
	follower *follower    // nil until an answer is being followed
	answered bool         // part of the server's answer has been passed on
}

func (x *exchange) serve() {
	defer x.upload.close()
	err := x.causeOf(x.run())
	if err == nil {
		return
	}
	if x.caller.Ended != nil && x.request.Context().Err() == nil && (x.target.purpose == generation || x.target.purpose == loading) {
		x.caller.Ended(x.isStep() || modelserver.RefusalOf(err) == nil, err)
	}
	x.reply.fail(err)
}

// isStep tells an agent's own work from side work, such as a title, which offers no tools.
func (x *exchange) isStep() bool { return x.target.purpose == loading || x.upload.raw("tools") != "" }

func (x *exchange) run() error {
	x.path = x.target.path
	if x.target.purpose == managing {
		return x.manage()
	}
	if x.target.method == http.MethodPost {
		if err := x.receive(); err != nil {
			return err
		}
	}
	if x.target.purpose == listing {
		return x.list()
	}
	if x.target.purpose == pulling {
		return x.pull()
	}
	if err := x.translate(); err != nil {
		return err
	}
	if x.target.wire == ollama && x.target.purpose == generation && x.chat == nil {
		return x.loadOrUnload()
	}
	if x.target.path == countPath {
		return x.answer(x.countTokens)
	}
	err := x.answer(x.forward)
	if x.answered && x.target.wire == ollama && x.upload.wantsUnload() && x.remote == nil {
		x.gateway.unloadSoon(x.caller.Name, x.model)
	}
	return err
}

// receive reads the request, and begins the keepalives if it wants a stream.
func (x *exchange) receive() error {
	x.upload.dir = x.gateway.Paths.InHost("")
	body, err := decompressed(deadlineReader{x.life, x.request.Body, x.reply}, x.request.Header.Get("Content-Encoding"))
	if err == nil {
		err = x.upload.receive(body, x.request.ContentLength, x.request.Header.Get("Content-Type"))
	}
	if err != nil {
		return err
	}
	if (x.target.path == showPath || x.target.purpose == pulling) && x.upload.scanned != nil {
		x.upload.model = cmp.Or(x.upload.model, x.upload.scanned.Value("name")) // the field's older name
	}
	if x.streams() {
		httpserver.LimitSendBuffer(x.request)
		x.reply.startKeepalives()
	}
	return nil
}

// streams reports whether the request asks for a stream, as Ollama's do unless they say otherwise.
func (x *exchange) streams() bool {
	return x.target.purpose == generation && (x.upload.stream || (x.target.wire == ollama && x.upload.raw("stream") != "false"))
}

// causeOf replaces a bare cancellation with the reason for it.
func (x *exchange) causeOf(err error) error {
	if errors.Is(err, context.Canceled) || (err != nil && x.life.Err() != nil) {
		return cmp.Or(context.Cause(x.waiting), err)
	}
	return err
}

// begin notes that part of the answer is on its way to the caller.
func (x *exchange) begin() {
	x.answered = true
	x.fallsBack.Store(false)
}
