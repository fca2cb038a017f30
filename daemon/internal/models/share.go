package models

import (
	"context"
	"net/http/httptrace"
	"time"

	"gaiad/broker"
	"gaiad/internal/modelserver"
	"gaiad/internal/settings"
	"gaiad/internal/slot"
)

// surveyLimit outlasts the stop of a few models, during which Lemonade answers nothing.
const surveyLimit = 15 * time.Second

// survey tells the broker what the server can run at once, and starts nothing. A server that does not say gets one request at a time.
func (m *Manager) survey(ctx context.Context) slot.Survey {
	ctx, cancel := context.WithTimeout(ctx, surveyLimit)
	defer cancel()
	saved, err := settings.Load(m.Paths.Settings())
	if err != nil {
		saved = settings.Defaults() // the fault is reported as a problem of its own
	}
	seats := saved.ServerParallel
	if seats == 0 {
		seats = slot.Unlimited
	}
	var survey slot.Survey
	_ = modelserver.Retry(ctx, func(previous error) error {
		server := m.woken.Load()
		if server == nil || previous != nil { // it may have moved, and those who hold leases never wake it through us
			located, err := modelserver.Locate(m.Paths)
			if err != nil {
				return err
			}
			m.woken.CompareAndSwap(server, &located)
			server = &located
		}
		if m.surveyor.Server != *server {
			m.surveyor = modelserver.Surveyor{Server: *server}
		}
		survey, err = m.surveyor.Survey(ctx, seats)
		if err != nil {
			return modelserver.Transient(err)
		}
		return nil
	})
	return survey
}

// Question is a chat whose answer nobody reads before it is whole, so that it can be run again.
type Question struct {
	Messages    []modelserver.Message
	NoInterrupt bool
}

// Ask is Run for a chat beside other work. With an error, the answer is what came before it.
func (m *Manager) Ask(ctx context.Context, request broker.Request, question Question) (answer modelserver.Answer, err error) {
	request.Work = &slot.Work{Prompt: modelserver.PromptTokens(question.Messages), Answer: slot.NoLimit, Interruptible: !question.NoInterrupt}
	err = m.run(ctx, request, func(server modelserver.Endpoint, model string, attempt slot.Attempt) (err error) {
		ctx, hangUp := context.WithCancel(ctx)
		defer hangUp()
		// Lemonade finishes a load whether or not anyone listens, so an interruption waits for the stream to begin.
		ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotFirstResponseByte: func() { attempt.OnInterrupt(hangUp) }})
		answer, err = server.Chat(ctx, modelserver.ChatRequest{Model: model, Messages: question.Messages, ServerSlot: attempt.ServerSlot}, nil)
		if modelserver.IsServerError(err) {
			return slot.ServerError{Cause: err}
		}
		return err
	})
	return answer, err
}
