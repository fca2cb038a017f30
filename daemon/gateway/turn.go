package gateway

import (
	"cmp"
	"errors"
	"net/http"

	"gaiad/broker"
	"gaiad/client"
	"gaiad/daemon/models"
	"gaiad/internal/fault"
)

// forward sends the request in its turn, if it needs one.
func (x *exchange) forward() (err error) {
	if x.target.purpose == counting || x.inCloud || (x.caller.Native && x.gateway.Broker.HasLease(x.caller.Holder)) {
		return x.attempt(broker.Attempt{})
	}
	x.progress.waiting.Store(true)
	defer x.progress.waiting.Store(false)
	x.turn, err = x.gateway.Broker.Enter(x.waiting, x.claim(), x.watchQueue())
	if err != nil {
		return err
	}
	defer x.turn.Release()
	return x.turn.Do(x.waiting, func(attempt broker.Attempt) error {
		x.progress.waiting.Store(false)
		defer x.progress.waiting.Store(true) // for another attempt, if any
		return x.attempt(attempt)
	})
}

func (x *exchange) claim() broker.Request {
	caller := x.caller
	request := broker.Request{
		Model: x.model, Priority: caller.Priority, Holder: caller.Holder, Name: caller.Name, MaxHold: cmp.Or(caller.MaxHold, AnswerLimit),
	}
	if x.target.purpose != loading { // a load may restart the model, so it shares nothing
		request.Work = new(x.work())
	}
	return request
}

func (x *exchange) watchQueue() func(client.QueueUpdate) error {
	if !x.caller.Watches {
		return nil
	}
	return func(update client.QueueUpdate) error {
		x.reply.sendWait(client.Progress{Stage: client.Queued, Model: x.model, Queue: &update})
		return nil
	}
}

// attempt asks the server, and once more after a failure that may pass, unless the answer has begun.
func (x *exchange) attempt(attempt broker.Attempt) (err error) {
	if x.caller.Watches {
		x.reply.sendWait(client.Progress{Stage: client.Granted, Model: x.model})
	}
	unanswered := x.gateway.Models.WithServer(x.waiting, func(server *models.Server) error {
		if err != nil {
			x.gateway.Events.Routine("openai.resent", x.caller.Name, "sending a request of %s once more: %s", x.caller.Name, codeOf(err))
		}
		if codeOf(err) == codeCauseDropped && x.upload.scanned != nil {
			_ = x.upload.set("stream", "false") // a plain reply tells the cause
		}
		err = x.askInTurn(server, attempt)
		if x.answered {
			return nil
		}
		return err
	})
	err = cmp.Or(unanswered, err)
	if _, itsOwn := errors.AsType[*refusal](err); itsOwn && fault.Status(err) == http.StatusInternalServerError {
		return broker.ServerError{Cause: err}
	}
	return err
}

// work describes the request to the broker.
func (x *exchange) work() broker.Work {
	work := broker.Work{Prompt: broker.PromptTokens(int(x.upload.size))}
	if x.target.purpose == generation {
		work.Answer, work.Alone = x.fields.answerTokens(), x.fields.severalAnswers()
		work.Interruptible = !x.caller.NoInterrupt && (x.stoppable() || x.wantsAssembly())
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
	return x.caller.Priority == client.Background && !x.caller.NoInterrupt && x.target.path == chatPath && x.fields.assemblable()
}

func (x *exchange) askInTurn(server *models.Server, attempt broker.Attempt) error {
	if x.turn == nil {
		return x.ask(server, attempt, false)
	}
	assemble := x.wantsAssembly() && x.turn.Server().Kind(x.model).LlamaCpp
	if !assemble && !x.stoppable() {
		if err := x.turn.Protect(); err != nil {
			return err
		}
	}
	if attempt.Interrupted != nil && attempt.Interrupted.Err() != nil {
		return broker.ErrInterrupted
	}
	return x.ask(server, attempt, assemble)
}
