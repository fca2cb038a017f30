package models

import (
	"context"
	"net/http/httptrace"

	"gaiad/broker"
	"gaiad/internal/modelserver"
	"gaiad/internal/slot"
)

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
