package assistant

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"gaiad/client"
	"gaiad/internal/contract"
	"gaiad/internal/fault"
	"gaiad/internal/modelserver"
	"gaiad/internal/sse"
)

const keepaliveAfter = 10 * time.Second

// event is any of the events that the assistant sends.
type event struct {
	Type    string          `json:"type"`
	Message string          `json:"message,omitempty"`
	Phase   string          `json:"phase,omitempty"`
	Queue   *queueState     `json:"queue,omitempty"`
	Delta   string          `json:"delta,omitempty"`
	Answer  *string         `json:"answer,omitempty"`
	Usage   client.RunUsage `json:"usage,omitzero"`
	Detail  string          `json:"detail,omitempty"`
	Status  int             `json:"status,omitempty"`

	Kind         string `json:"kind,omitempty"`
	Model        string `json:"model,omitempty"`
	FinishReason string `json:"finish_reason,omitempty"`
}

type queueState struct {
	Event         string  `json:"event"` // queued or granted
	Scope         string  `json:"scope"`
	Model         string  `json:"model"`
	WaitedSeconds float64 `json:"waited_s"`
	*client.QueueUpdate
}

// stream is how a run's work talks to the handler that writes its response.
type stream struct {
	events chan event
	answer strings.Builder
	final  event // what the model's answer adds to the last event
}

func (s *stream) retract() {
	s.answer.Reset()
	s.status(contract.PhaseRetract, "The text so far was the model's reasoning. Its answer follows.", nil)
}

func (s *stream) token(piece string) {
	s.answer.WriteString(piece)
	s.events <- event{Type: "token", Delta: piece}
}

func (s *stream) status(phase, message string, queue *queueState) {
	s.events <- event{Type: "status", Phase: phase, Message: message, Queue: queue}
}

func (a *assistant) query(w http.ResponseWriter, r *http.Request) error {
	q, err := readQuery(w, r)
	if err != nil {
		return err
	}
	ctx, end, err := a.runs.begin(r.Context(), q.RunID)
	if err != nil {
		return err
	}
	defer end()

	sse.SetHeaders(w.Header())
	send := func(frame []byte) {
		_, _ = w.Write(frame) // a failure ends the request's context
		_ = http.NewResponseController(w).Flush()
	}
	send(nil)
	out := &stream{events: make(chan event)}
	go func() {
		defer close(out.events)
		began := time.Now()
		err := a.answerFn(ctx, q, out)
		out.events <- out.lastEvent(ctx, time.Since(began), err)
	}()
	for silence := time.NewTimer(keepaliveAfter); ; silence.Reset(keepaliveAfter) {
		select {
		case <-silence.C:
			send([]byte(sse.Keepalive))
		case next, open := <-out.events:
			if !open {
				return nil
			}
			if next.Delta == "" || ctx.Err() == nil {
				send(sse.Frame(next))
			}
		}
	}
}

func (s *stream) lastEvent(ctx context.Context, elapsed time.Duration, err error) event {
	switch {
	case ctx.Err() != nil:
		return event{Type: "final", Answer: new("")}
	case err == nil:
		final := s.final
		final.Type, final.Answer = "final", new(s.answer.String())
		final.Usage.Steps, final.Usage.ElapsedSeconds = 1, elapsed.Seconds()
		return final
	}
	status := statusOf(err)
	fmt.Printf("a run failed with status %d\n", status) // not the text, which can quote the prompt
	return event{Type: "error", Detail: err.Error(), Status: status, Kind: fault.Explain(err).Kind}
}

func statusOf(err error) int {
	if refusal, ok := errors.AsType[*modelserver.Error](err); ok {
		return cmp.Or(refusal.Status, http.StatusBadGateway)
	}
	return fault.StatusOr(err, http.StatusServiceUnavailable)
}
