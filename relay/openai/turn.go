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
		return sharing.EnterSlot(x.waiting, slot.Claim{Key: x.claim.key, Model: x.model, Priority: x.claim.priority, Work: x.work()})
	}
	release, err := host.HoldSlot(x.waiting, x.claim.key, x.model, x.claim.priority)
	if err != nil {
		return nil, err
	}
	return slot.Exclusive(release), nil
}

// work describes the request to the broker.
func (x *exchange) work() slot.Work {
	work := slot.Work{Prompt: slot.PromptTokens(int(x.upload.size))}
	if x.target.purpose == generation {
		work.Answer, work.Alone = x.fields.answerTokens(), x.fields.severalAnswers()
		work.Interruptible = !x.noInterrupt && (x.stoppable() || x.wantsAssembly())
	}
	return work
}

// stoppable reports whether the server stops when we hang up. Lemonade makes an Ollama stream with tools out of a plain answer.
func (x *exchange) stoppable() bool {
	if x.target.dialect == ollama {
		return x.streams() && x.upload.raw("tools") == ""
	}
	return x.upload.stream
}

// wantsAssembly reports whether a plain request had better be sent as a stream, which can be stopped.
func (x *exchange) wantsAssembly() bool {
	return x.claim.priority == client.Background && !x.noInterrupt && x.target.path == chatPath && x.fields.assemblable()
}

// askInTurn is one attempt of a request that holds the slot.
func (x *exchange) askInTurn(server *server, attempt slot.Attempt) error {
	assemble := x.wantsAssembly() && x.turn.Server().Kind(x.model).LlamaCpp
	if !assemble && !x.stoppable() {
		if err := x.turn.Protect(); err != nil {
			return err
		}
	}
	if attempt.Interrupted != nil && attempt.Interrupted.Err() != nil {
		return slot.ErrInterrupted
	}
	return x.ask(server, attempt, assemble)
}
