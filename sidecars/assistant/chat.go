package assistant

import (
	"cmp"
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

// prepareModel has the daemon download a model that the query names, before the slot is taken.
func prepareModel(ctx context.Context, q query) error {
	if q.Model == "" {
		return nil
	}
	daemon, err := client.Attach(ctx)
	if err == nil {
		_, err = daemon.PrepareModel(ctx, client.PrepareRequest{Model: q.Model, For: cmp.Or(q.asker, "assistant")})
	}
	if refusal, ok := errors.AsType[*client.Error](err); ok && !refusal.Temporary {
		return err
	}
	return ctx.Err() // with no daemon or a slow server, the answer itself finds out
}

// chat puts a query to a ready model, and turns what it says into events.
func chat(ctx context.Context, server modelserver.Endpoint, model string, q query, out *stream) error {
	began, first := time.Now(), time.Time{}
	answer, err := server.Chat(ctx, modelserver.ChatRequest{Model: model, Messages: q.messages()}, func(piece modelserver.Piece) {
		if first.IsZero() {
			first, out.begun = time.Now(), true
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
	out.final = event{Model: model, FinishReason: answer.FinishReason, Usage: usageOf(answer.Usage, began, first)}
	return nil
}

// usageOf measures the speed itself for a server that counts tokens and does not time them.
func usageOf(counted modelserver.Usage, began, first time.Time) client.RunUsage {
	usage := client.RunUsage{
		PromptTokens: counted.PromptTokens, Tokens: counted.CompletionTokens,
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
