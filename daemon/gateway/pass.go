package gateway

import (
	"bytes"
	"errors"
	"io"
	"net/http"

	"gaiad/broker"
	"gaiad/daemon/models"
	"gaiad/internal/fault"
)

// passOn forwards each piece of the answer as it arrives. The status waits for the first piece,
// because Lemonade refuses a stream with a 200 and an error event.
func (x *exchange) passOn(server *models.Server, response *http.Response, attempt broker.Attempt) error {
	events, err := x.passesAsStream(server, response)
	if err != nil {
		return err
	}
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	for {
		size, err := response.Body.Read(buffer[:])
		piece, failure := buffer[:size], error(nil)
		if events {
			if !x.answered {
				piece = withoutComments(piece) // they are no part of the answer, so it can still be run again
			}
			piece, failure = cutAtError(server, piece)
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
func (x *exchange) passesAsStream(server *models.Server, response *http.Response) (bool, error) {
	if isStream(response) || x.caller.Watches { // the built-in agent reads any reply
		return true, nil
	}
	x.reply.stopKeepalives()
	if x.reply.begun {
		body, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10))
		return false, fault.New(http.StatusBadGateway, "the model server sent no stream, but: %w", server.RefusalIn(body, "nothing"))
	}
	return false, nil
}

func (x *exchange) commit(attempt broker.Attempt) error {
	if x.answered || x.caller.patient || attempt.Commit == nil {
		return nil
	}
	return attempt.Commit()
}

// cutAtError returns the events of a piece that come before any error event, and that error.
func cutAtError(server *models.Server, piece []byte) (before []byte, failure error) {
	eventStart, lineEnd := 0, 0
	for line := range bytes.Lines(piece) {
		data, isData := bytes.CutPrefix(line, []byte("data: "))
		named := bytes.HasPrefix(piece[eventStart:], []byte("event: error\n"))
		if isData && (named || bytes.HasPrefix(data, []byte(`{"error"`))) {
			failure = errorInEvent(server, data, named)
		}
		if failure != nil {
			return piece[:eventStart], failure
		}
		lineEnd += len(line)
		if endsEvent(piece[:lineEnd]) {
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
		x.begin()
		x.reply.stopKeepalives()
		if events {
			x.reply.beginEvents()
		} else {
			x.reply.beginBody(response)
		}
	}
	x.meter.see(piece, events)
	x.progress.note(len(piece))
	if events {
		x.reply.midEvent = !endsEvent(piece)
	}
}

// passConverted answers with a whole reply, in the caller's dialect.
func (x *exchange) passConverted(server *models.Server, response *http.Response, convert func([]byte) ([]byte, error)) error {
	whole, err := io.ReadAll(io.LimitReader(response.Body, maxHeld))
	if err != nil {
		return gone(server, "broke off its answer", err)
	}
	x.meter.see(whole, false)
	whole, err = convert(whole)
	if err == nil {
		x.answered = true
		x.reply.sendWhole(whole)
	}
	return err
}
