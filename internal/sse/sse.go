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
	Rest []byte // from ReadLoose: the lines that are no field of the format
}

// Read yields each complete event, and ends after the first error. A clean end of input is no error.
func Read(r io.Reader) iter.Seq2[Event, error] { return read(r, false) }

// ReadLoose is Read for a sender that may leave the format. It drops nothing but comments: it also
// yields foreign lines, and a last event that lacks its blank line.
func ReadLoose(r io.Reader) iter.Seq2[Event, error] { return read(r, true) }

func read(r io.Reader, loose bool) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		lines := bufio.NewScanner(r)
		lines.Buffer(nil, maxEvent)
		var event Event
		for lines.Scan() {
			switch {
			case len(lines.Bytes()) > 0:
				event.add(lines.Bytes(), loose)
			case event.empty() || yield(event, nil):
				event = Event{}
			default:
				return
			}
			if len(event.Data)+len(event.Rest) > maxEvent {
				yield(Event{}, errTooLarge)
				return
			}
		}
		switch err := lines.Err(); {
		case errors.Is(err, bufio.ErrTooLong):
			yield(Event{}, errTooLarge)
		case err != nil:
			yield(Event{}, err)
		case loose && !event.empty():
			yield(event, nil)
		}
	}
}

func (e *Event) empty() bool { return e.Data == nil && e.Rest == nil }

func (e *Event) add(line []byte, loose bool) {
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
	case "", "retry":
		return
	default:
		if loose {
			e.Rest = append(append(e.Rest, line...), '\n')
		}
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
