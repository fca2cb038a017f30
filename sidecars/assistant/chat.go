package assistant

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"gaiad/client"
	"gaiad/internal/contract"
	"gaiad/internal/fault"
	"gaiad/internal/modelserver"
)

// chat puts a query to the model, and turns what it says into events.
func (a *assistant) chat(ctx context.Context, q query, wait *wait, out *stream) error {
	var first time.Time
	request := modelserver.ChatRequest{Model: q.Model, Messages: q.messages(), OnWait: wait.hear, Header: http.Header{}}
	request.Temperature, request.Template.Think = q.Temperature, q.Think
	if q.Format != nil {
		request.SetFormat(q.Format)
	}
	request.Header.Set(client.PriorityHeader, string(q.priority))
	request.Header.Set(client.ClientHeader, q.asker)
	answer, err := a.gateway.Chat(ctx, request, func(piece modelserver.Piece) {
		if first.IsZero() {
			first = time.Now()
		}
		switch {
		case piece.Retract:
			out.retract()
		case !piece.Reasoning:
			out.token(piece.Text)
		case q.Reasoning:
			out.events <- event{Type: "reasoning", Delta: piece.Text}
		}
	})
	switch {
	case modelserver.IsOverflow(err), errors.Is(err, modelserver.ErrNoAnswer) && answer.Cut():
		return fault.New(http.StatusBadRequest, "%w", err).OfKind(contract.KindOverflow)
	case err != nil:
		return err
	}
	out.final = event{Model: wait.model, FinishReason: answer.FinishReason, Usage: usageOf(answer.Usage, wait.granted, first)}
	return nil
}

// usageOf measures the speed itself for a server that counts tokens and does not time them.
func usageOf(counted modelserver.Usage, began, first time.Time) client.RunUsage {
	usage := client.RunUsage{
		PromptTokens: counted.PromptTokens, ReusedTokens: counted.ReusedTokens, Tokens: counted.CompletionTokens,
		FirstTokenSeconds: first.Sub(began).Seconds(), TokensPerSecond: counted.TokensPerSecond,
	}
	if writing := time.Since(first).Seconds(); usage.TokensPerSecond == 0 && usage.Tokens > 1 && writing > 0 {
		usage.TokensPerSecond = float64(usage.Tokens-1) / writing
	}
	return usage
}

func (q query) messages() []modelserver.Message {
	return slices.Concat(q.Context, []modelserver.Message{{Role: "user", Content: q.Query, Images: q.Images}})
}
