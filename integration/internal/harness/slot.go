package harness

import (
	"bufio"
	"context"
	"fmt"
	"net/http"

	"gaiad/client"
	"gaiad/internal/testkit"
)

const LeasePath = "/host/v1/models/lease"

// QueueFor asks for the slot in the streaming form, and checks the framing that GAIA's Python client needs.
func (s *Scratch) QueueFor(body string) *EventStream {
	s.T.Helper()
	response := Open(s.T, s.Request(http.MethodPost, LeasePath, body))
	testkit.Equal(s.T, "the framing", fmt.Sprint(response.StatusCode, response.TransferEncoding, response.Close, response.Header["Content-Type"]),
		"200 [chunked] false [application/x-ndjson]")
	return &EventStream{t: s.T, Body: response.Body, lines: bufio.NewReader(response.Body)}
}

// TakeSlot holds the slot as the host, and returns the way to release it.
func (s *Scratch) TakeSlot(body string) (release func()) {
	s.T.Helper()
	grant := Parse[client.Grant](s.T, s.Call(http.MethodPost, LeasePath, body).Want(200).Body)
	return func() { s.Call(http.MethodPost, LeasePath+"/"+grant.LeaseID+"/release", "").Want(200) }
}

func (s *Scratch) SlotQueue() client.Queue {
	s.T.Helper()
	queue, err := s.Client().Queue(context.Background())
	testkit.Check(s.T, err)
	return queue
}

type Zeros struct{}

func (Zeros) Read(buffer []byte) (int, error) { clear(buffer); return len(buffer), nil }

const ScheduledAnswer = "Hello from model A.\n"

// ScheduleArgs adds a schedule that is due only on a rare day, unless more says otherwise.
func ScheduleArgs(name string, more ...string) []string {
	return append([]string{"schedule", "add", "--name", name, "--prompt", "Suggest a tea.", "--cron", "0 0 29 2 *"}, more...)
}
