package modelserver

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
)

const maxJudged = 64 << 10 // of a reply or a line; an error is far shorter

// WatchOutcome has a reply tell whether it is an answer, before its reader gets the bytes that show it.
// Lemonade also sends errors with status 200. A reply that its reader abandons tells nothing.
func (e Endpoint) WatchOutcome(response *http.Response, tell func(failure error)) {
	response.Body = &watchedBody{
		ReadCloser: response.Body, server: e, tell: tell, status: response.StatusCode,
		streams: response.StatusCode == http.StatusOK && strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream"),
	}
}

type watchedBody struct {
	io.ReadCloser
	server  Endpoint
	status  int
	streams bool
	pending []byte      // the reply so far, or of a stream the line
	tell    func(error) // nil once it has been called
}

func (b *watchedBody) Read(buffer []byte) (int, error) {
	n, err := b.ReadCloser.Read(buffer)
	for line := range bytes.Lines(buffer[:n]) {
		b.pending = append(b.pending, line[:min(len(line), maxJudged-len(b.pending))]...)
		if b.streams && bytes.HasSuffix(line, []byte("\n")) {
			b.judgeLine()
		}
	}
	switch {
	case err == nil, errors.Is(err, context.Canceled):
		return n, err
	case !errors.Is(err, io.EOF):
		b.end(fmt.Errorf("the model server broke off its answer: %w", err))
	case b.streams:
		b.judgeLine()
		b.end(errors.New("the model server ended its answer before it was complete"))
	case b.status >= http.StatusBadRequest:
		b.end(b.server.RefusalIn(b.pending, http.StatusText(b.status)))
	default:
		b.endIfError(b.pending)
		b.end(nil)
	}
	return n, err
}

func (b *watchedBody) judgeLine() {
	data := bytes.TrimSpace(bytes.TrimPrefix(b.pending, []byte("data:")))
	b.endIfError(data)
	if string(data) == "[DONE]" || bytes.Contains(data, []byte(`"finish_reason":"`)) {
		b.end(nil)
	}
	b.pending = b.pending[:0]
}

func (b *watchedBody) endIfError(data []byte) {
	if !bytes.Contains(data, []byte(`"error"`)) { // most tokens need no parsing
		return
	}
	if refusal := b.server.ErrorIn(data); refusal != nil {
		b.end(refusal)
	}
}

func (b *watchedBody) end(failure error) {
	if b.tell != nil {
		b.tell(failure)
		b.tell = nil
	}
}
