package gateway

import (
	"cmp"
	"errors"

	"github.com/go-json-experiment/json/jsontext"

	"gaiad/broker"
	"gaiad/client"
	"gaiad/daemon/gateway/dialect"
	"gaiad/daemon/models"
	"gaiad/internal/modelserver"
)

const (
	// likelyAnswer is reserved for an answer that can be followed, whatever its limit. It is given more as it grows.
	likelyAnswer = 1024
	// lead is how far the reservation stays ahead of the answer, which the server writes before gaiad has read it.
	lead = 256
)

// forward sends the request in its turn, if it needs one.
func (x *exchange) forward() (err error) {
	if x.remote != nil && x.remote.OnThisMachine() {
		asking := broker.Request{Priority: x.caller.Priority, Holder: x.caller.Holder, Name: x.caller.Name}
		if err := x.gateway.Broker.AwaitDeferral(x.waiting, asking); err != nil {
			return err
		}
	}
	if (x.target.purpose == counting && x.chat == nil) || x.recipe == cloudRecipe || x.broker == nil {
		return x.attempt(broker.Attempt{})
	}
	x.measure()
	if x.caller.Native && x.broker.UnderLease(x.caller.Holder, x.size.tokens) {
		return x.attempt(broker.Attempt{})
	}
	x.progress.waiting.Store(true)
	defer x.progress.waiting.Store(false)
	x.turn = x.broker.NewTurn(x.claim(), x.whileQueued)
	defer x.turn.Release()
	return x.turn.Do(x.waiting, func(attempt broker.Attempt) error {
		if x.caller.patient && (x.follower == nil || !x.follower.paused) {
			x.answered = false
			x.reply.takeBack()
		}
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

// work describes the request to the broker.
func (x *exchange) work() broker.Work {
	work := broker.Work{Prompt: x.size.tokens}
	if x.target.purpose == inference {
		return work
	}
	followable := x.chat != nil && x.chat.Followable()
	work.Unread, work.Interruptible = x.size.tokens, !x.caller.NoInterrupt && (followable || x.upload.stream)
	switch limit := x.limit(); {
	case followable:
		work.Answer = min(cmp.Or(limit, likelyAnswer), likelyAnswer)
	case limit == 0, x.chat != nil && x.chat.Options.SeveralAnswers():
		work.Alone = true
	default:
		work.Answer = limit
	}
	return work
}

// limit is the most tokens that the answer may have, or 0 for no limit.
func (x *exchange) limit() int {
	if x.chat != nil {
		return x.chat.Options.Limit()
	}
	return dialect.Fields{"max_tokens": jsontext.Value(x.upload.raw("max_tokens"))}.Limit()
}

func (x *exchange) whileQueued(update client.QueueUpdate) error {
	if x.caller.Watches {
		x.reply.sendWait(client.Progress{Stage: client.Queued, Model: x.modelName(), Queue: &update})
	}
	if x.follower == nil && (update.WaitsFor == client.WaitContext || update.WaitsFor == client.WaitReading) && x.count() {
		x.turn.Resize(x.work())
	}
	return nil
}

// attempt asks the server, and once more after a failure that may pass, unless some of the answer has come.
func (x *exchange) attempt(attempt broker.Attempt) (err error) {
	if x.caller.Watches {
		x.reply.sendWait(client.Progress{Stage: client.Granted, Model: x.modelName()})
	}
	unanswered := x.withServer(func(server *models.Server) error {
		if err != nil {
			x.gateway.Events.Routine("openai.resent", x.caller.Name, "sending a request of %s once more: %s", x.caller.Name, codeOf(err))
		}
		err = x.ask(server, attempt)
		if x.answered {
			return nil
		}
		return err
	})
	err = cmp.Or(unanswered, err)
	if modelserver.IsCrowded(err) && x.turn != nil && x.turn.HasShared() && (!x.answered || x.follower != nil) {
		err = x.yield(broker.Work{Alone: true})
	}
	if _, refused := errors.AsType[*refusal](err); refused && x.follower != nil && x.follower.paused {
		return x.follower.end() // the model cannot go on, so what it has written stands, as cut
	}
	return err
}

// yield gives up the model to those who share it, and asks for more room. An answer that has begun goes on from where it is, if it can.
func (x *exchange) yield(room broker.Work) error {
	room.Interruptible = x.work().Interruptible && (!x.answered || x.caller.patient)
	if x.follower == nil || x.follower.pause() {
		return broker.Yield{Work: room}
	}
	if x.answered && !x.caller.patient {
		return x.follower.end()
	}
	x.follower = nil // nobody has seen it, so it begins again
	return broker.Yield{Work: room}
}

func (x *exchange) withServer(work func(*models.Server) error) error {
	if x.remote == nil {
		return x.gateway.Models.WithServer(x.waiting, work)
	}
	server, err := x.remote.Server(x.waiting)
	if err != nil {
		return err
	}
	return work(server)
}
