package gateway

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"gaiad/broker"
	"gaiad/daemon/models"
	"gaiad/internal/fault"
)

func (x *exchange) passOnAssembled(server *models.Server, response *http.Response) error {
	model := x.fields["model"]
	if x.turn.Server().Whole != nil {
		model = nil
	}
	reply, err := assemble(server, response.Body, model)
	if err != nil {
		return err
	}
	_ = x.turn.Protect() // the model is done, so an interruption has nothing left to gain
	response.Header = http.Header{"Content-Type": {jsonType}, "Content-Length": {strconv.Itoa(len(reply))}}
	x.note(response, false, reply)
	_ = x.reply.send(reply, false)
	return nil
}

// passOn forwards each piece of the answer as it arrives. The status waits for the first piece,
// because Lemonade refuses a stream with a 200 and an error event.
func (x *exchange) passOn(server *models.Server, response *http.Response, attempt broker.Attempt) error {
	events, err := x.passesAsStream(response)
	if err != nil {
		return err
	}
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	for {
		size, err := response.Body.Read(buffer[:])
		piece, failure := buffer[:size], error(nil)
		if events {
			piece, failure = x.inspect(server, piece)
		}
		if last := errors.Is(err, io.EOF) && failure == nil; len(piece) > 0 || last {
			if err := x.commit(attempt); err != nil {
				return err
			}
			x.note(response, events, piece)
			left := x.reply.send(piece, !last) != nil // net/http flushes as the handler returns
			if left || last {
				return nil // a caller that takes no more cannot be told anything
			}
		}
		if failure != nil {
			return failure
		}
		if err != nil {
			return gone(server, "broke off its answer", err)
		}
	}
}

// passesAsStream fails if a keepalive has promised a stream that the reply is not.
func (x *exchange) passesAsStream(response *http.Response) (bool, error) {
	if x.target.dialect.isStream(response) || x.caller.Watches { // the built-in agent reads any reply
		return true, nil
	}
	x.reply.stopKeepalives()
	if x.reply.begun && x.target.dialect.framing != jsonLines { // in which a plain reply is a stream of one line
		return false, fault.New(http.StatusBadGateway, "the model server did not answer with the stream that was asked for")
	}
	return x.reply.begun, nil
}

func (x *exchange) commit(attempt broker.Attempt) error {
	if x.answered || attempt.Commit == nil {
		return nil
	}
	return attempt.Commit()
}

// inspect returns what is to be passed on of a piece of a stream, and the error that ends the stream there, if any.
func (x *exchange) inspect(server *models.Server, piece []byte) (passed []byte, failure error) {
	if !x.answered {
		piece = withoutComments(piece) // they are no part of the answer, so it can still be run again
	}
	piece, failure = x.cutAtError(server, piece)
	if x.target.dialect == anthropic && !x.pastFirstBlock {
		piece, x.pastFirstBlock = withFirstBlock(piece)
	}
	return piece, failure
}

// cutAtError returns the events of a piece that come before any error event, and that error.
func (x *exchange) cutAtError(server *models.Server, piece []byte) (before []byte, failure error) {
	framing := x.target.dialect.framing
	eventStart, lineEnd := 0, 0
	for line := range bytes.Lines(piece) {
		data, isData := bytes.CutPrefix(line, []byte(framing.dataPrefix))
		named := bytes.HasPrefix(piece[eventStart:], []byte("event: error\n"))
		if isData && (named || bytes.HasPrefix(data, []byte(`{"error"`))) {
			failure = errorInEvent(server, data, named)
		} else if framing == jsonLines && droppedError(line, x.meter.tail, piece[:eventStart]) {
			failure = errCauseDropped
		}
		if failure != nil {
			return piece[:eventStart], failure
		}
		lineEnd += len(line)
		if framing.endsEvent(piece[:lineEnd]) {
			eventStart = lineEnd
		}
	}
	return piece, nil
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
		x.reply.stopKeepalives()
		if events {
			x.reply.beginEvents()
		} else {
			x.reply.beginBody(response)
		}
	}
	x.meter.see(piece, events)
	x.progress.bytes.Add(int64(len(piece)))
	x.progress.heard.Store(max(int64(time.Since(x.progress.began)), 1))
	if events {
		x.reply.midEvent = !x.target.dialect.endsEvent(piece)
	}
}
