// Package sse reads and writes server-sent events, for code that wants whole events.
// The relay, which must not hold one, has a watcher of its own.
package sse

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
)

// maxEvent bounds the memory that one event can take.
const maxEvent = 16 << 20

var errTooLarge = fmt.Errorf("an event is over the limit of %d MiB", maxEvent>>20)

// Event is one event that has data.
type Event struct {
	Name string
	ID   string
	Data []byte
}

// Read yields each complete event, and ends after the first error. A clean end of input is no error.
func Read(r io.Reader) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		lines := bufio.NewScanner(r)
		lines.Buffer(nil, maxEvent)
		var event Event
		for lines.Scan() {
			switch {
			case len(lines.Bytes()) > 0:
				event.add(lines.Bytes())
			case event.Data == nil || yield(event, nil):
				event = Event{}
			default:
				return
			}
			if len(event.Data) > maxEvent {
				yield(Event{}, errTooLarge)
				return
			}
		}
		if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
			yield(Event{}, errTooLarge)
		} else if err != nil {
			yield(Event{}, err)
		}
	}
}

func (e *Event) add(line []byte) {
	field, value, _ := bytes.Cut(line, []byte(":"))
	value = bytes.TrimPrefix(value, []byte(" "))
	switch string(field) {
	case "event":
		e.Name = string(value)
	case "id":
		e.ID = string(value)
	case "data":
		if e.Data != nil {
			e.Data = append(e.Data, '\n')
		}
		e.Data = append(e.Data, value...)
	}
}

// SetHeaders marks a response as an event stream that nothing on the way may buffer.
func SetHeaders(header http.Header) {
	header.Set("Content-Type", "text/event-stream")
	header.Set("Cache-Control", "no-cache")
	header.Set("X-Accel-Buffering", "no")
}

// Keepalive is a comment that shows a silent stream to be alive.
const Keepalive = ": keepalive\n\n"

// Frame encodes value as one event. It panics on a value that is not JSON, which is a bug.
func Frame(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return append(append([]byte("data: "), data...), "\n\n"...)
}
