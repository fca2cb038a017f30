package client

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"gaiad/internal/sse"
)

// Event is one change of the daemon's state. It never holds a prompt or an answer.
type Event struct {
	ID      uint64    `json:"id"` // rises by one with each event, and jumps at a restart
	Time    time.Time `json:"time"`
	Level   string    `json:"level"`             // routine, info or warning
	Kind    string    `json:"kind"`              // part.what, as in agent.crashed
	Subject string    `json:"subject,omitempty"` // the agent, model or schedule concerned
	Message string    `json:"message"`           // a sentence that gives the reason
}

// EventsRequest chooses events. The zero value is the whole history.
type EventsRequest struct {
	After  uint64 // the id of the last event that was seen
	Level  string // the least that matters; routine if empty
	Last   *int   // at most so many from the history
	Follow bool   // go on with new events, until the daemon stops
}

// Events yields events, oldest first, and ends after the first error.
func (c *Client) Events(ctx context.Context, request EventsRequest) iter.Seq2[Event, error] {
	query, header := url.Values{"follow": {strconv.FormatBool(request.Follow)}}, http.Header{}
	if request.Level != "" {
		query.Set("level", request.Level)
	}
	if request.Last != nil {
		query.Set("last", strconv.Itoa(*request.Last))
	}
	if request.After != 0 {
		header.Set("Last-Event-ID", strconv.FormatUint(request.After, 10))
	}
	return func(yield func(Event, error) bool) {
		response, err := c.open(ctx, http.MethodGet, hostV1+"/events?"+query.Encode(), nil, header)
		if err != nil {
			yield(Event{}, err)
			return
		}
		defer response.Body.Close()
		for frame, err := range sse.Read(response.Body) {
			var event Event
			if err == nil {
				err = json.Unmarshal(frame.Data, &event)
			}
			if err != nil {
				yield(Event{}, fmt.Errorf("the events were cut off: %w", err))
				return
			}
			if !yield(event, nil) {
				return
			}
		}
	}
}
