package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"gaiad/internal/loopback"
)

// sorted has the keys of every object in order, which is how the model then sees a tool's parameters or a schema's properties.
func sorted(body []byte) []byte {
	var value any
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	_ = decoder.Decode(&value) // it has been decoded once
	body, _ = json.Marshal(value)
	return body
}

// send passes a request on to a real llama-server.
func (m *model) send(ctx context.Context, c call) (*http.Response, error) {
	route := strings.Replace(c.request.URL.Path, "/v1/tokenize", "/tokenize", 1)
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, m.url+route, bytes.NewReader(sorted(c.body)))
	request.Close = true // llama-server closes the connection after a stream, unannounced
	return loopback.Client.Do(request)
}

// tokenize asks the model that was used last, whichever the request names.
func (s *server) tokenize(c call) {
	models := s.running()
	if len(models) == 0 || !models[len(models)-1].real {
		c.refuse(http.StatusBadRequest, "No model loaded for tokenization")
		return
	}
	forwardPlain(c, "", models[len(models)-1])
}

// forwardPlain runs to its end even if the caller has left.
func forwardPlain(c call, name string, m *model) {
	response, err := m.send(context.Background(), c)
	if err != nil {
		c.reply(http.StatusInternalServerError, childDied())
		return
	}
	defer response.Body.Close()
	answer := object{}
	_ = json.NewDecoder(response.Body).Decode(&answer)
	if failure, failed := answer["error"].(object); failed {
		c.reply(response.StatusCode, wrapError(response.StatusCode, failure))
		return
	}
	if answer["model"] != nil {
		answer["model"] = name
	}
	c.reply(http.StatusOK, answer)
}

// forwardStream has the status 200 whatever happens, and stops when its caller leaves.
func (s *server) forwardStream(c call, m *model) {
	c.send("")
	events := make(chan string)
	go func() {
		defer close(events)
		m.readStream(c, events)
	}()
	begun := false
	for {
		select {
		case event, open := <-events:
			if !open {
				return
			}
			if !begun {
				begun = true
				s.adjust(&m.streams, 1)
				defer s.adjust(&m.streams, -1)
			}
			c.send(event)
		case <-time.After(time.Second):
			c.send(": ping\n\n")
		}
	}
}

func (m *model) readStream(c call, events chan<- string) {
	response, err := m.send(c.request.Context(), c)
	if err != nil {
		events <- dataEvent(childDied())
		return
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		failure := struct{ Error object }{object{}}
		_ = json.NewDecoder(response.Body).Decode(&failure)
		failure.Error["status_code"] = response.StatusCode
		events <- dataEvent(object{"error": failure.Error})
		return
	}
	lines, event := bufio.NewScanner(response.Body), ""
	lines.Buffer(nil, 64<<20)
	for lines.Scan() {
		event += lines.Text() + "\n"
		if lines.Text() == "" && event != doneEvent {
			events <- event
			event = ""
		}
	}
	if lines.Err() != nil && event != doneEvent {
		events <- dataEvent(childDied())
		return
	}
	events <- doneEvent // also after an error event, and in a stream of Responses, which has none of its own
}
