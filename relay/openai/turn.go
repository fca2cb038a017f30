package openai

import (
	"context"

	"gaiad/client"
	"gaiad/internal/slot"
)

// sharingHost is a Host whose slot can be shared. With any other, each request runs alone.
type sharingHost interface {
	EnterSlot(context.Context, slot.Claim) (slot.Turn, error)
}

func (x *exchange) enterSlot() (slot.Turn, error) {
	host := x.handler.options.Host
	if sharing, ok := host.(sharingHost); ok {
		return sharing.EnterSlot(x.waiting, slot.Claim{Key: x.claim.key, Model: x.upload.model, Priority: x.claim.priority, Work: x.work()})
	}
	release, err := host.HoldSlot(x.waiting, x.claim.key, x.upload.model, x.claim.priority)
	if err != nil {
		return nil, err
	}
	return slot.Exclusive(release), nil
}

// work describes the request to the broker.
func (x *exchange) work() slot.Work {
	work := slot.Work{Prompt: slot.PromptTokens(int(x.upload.size))}
	if x.route.events {
		work.Answer, work.Alone = x.fields.answerTokens(), x.fields.severalAnswers()
		work.Interruptible = !x.noInterrupt && (x.upload.stream || x.wantsAssembly())
	}
	return work
}

// wantsAssembly reports whether a plain request had better be sent as a stream, which can be stopped.
func (x *exchange) wantsAssembly() bool {
	return x.claim.priority == client.Background && !x.noInterrupt && x.request.URL.Path == chatPath && x.fields.assemblable()
}

// askInTurn is one attempt of a request that holds the slot.
func (x *exchange) askInTurn(server *server, attempt slot.Attempt) error {
	assemble := x.wantsAssembly() && x.turn.Server().Kind(x.upload.model).LlamaCpp
	if !assemble && !x.upload.stream {
		if err := x.turn.Protect(); err != nil {
			return err
		}
	}
	if attempt.Interrupted != nil && attempt.Interrupted.Err() != nil {
		return slot.ErrInterrupted
	}
	return x.ask(server, attempt, assemble)
}
