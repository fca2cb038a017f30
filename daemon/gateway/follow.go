package gateway

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"math"
	"net/http"
	"slices"

	"gaiad/broker"
	"gaiad/daemon/gateway/dialect"
	"gaiad/daemon/models"
	"gaiad/internal/fault"
	"gaiad/internal/sse"
)

// follower reads an answer token by token, so that it can be translated, stopped, and kept within its share of the context.
type follower struct {
	*exchange
	written  dialect.Reply
	asked    *dialect.Request // the caller's, or one for the rest of the answer
	paused   bool             // the answer was given up in the middle, and has yet to go on
	reserved int              // tokens for the answer
	prompt   int              // tokens, as the server counts them
}

// follows reports whether the answer is read as a stream. Lemonade would run a plain request to its end, whether or not anyone listens.
func (x *exchange) follows() bool {
	switch {
	case x.chat == nil:
		return false
	case x.chat.Translated:
		return true
	}
	return x.chat.Followable() && (x.onLlamaCpp() || x.chat.AnsweredBy != "" || (!x.chat.Stream && x.recipe == "flm"))
}

func (x *exchange) onLlamaCpp() bool {
	return x.recipe == "llamacpp" || (x.turn != nil && x.broker.Server().Kind(x.model).LlamaCpp)
}

// startFollowing begins a new answer, unless one is to be continued.
func (x *exchange) startFollowing() {
	if x.follower == nil || !x.follower.paused {
		x.follower = &follower{exchange: x, written: x.chat.NewReply(), asked: x.chat, prompt: x.size.tokens}
	}
	if x.turn != nil {
		x.follower.reserved = x.turn.Work().Answer
	}
}

func (f *follower) follow(server *models.Server, response *http.Response, attempt broker.Attempt) error {
	answer := f.written.Answer()
	for event, err := range sse.ReadLoose(response.Body) {
		if err != nil {
			return gone(server, "broke off its answer", err)
		}
		data := bytes.TrimSpace(slices.Concat(event.Data, bytes.TrimPrefix(event.Rest, []byte("error:")))) // llama.cpp's older framing
		if string(data) == "[DONE]" {
			answer.Done()
			break
		}
		if event.Name == "ping" {
			continue
		}
		if err := f.take(server, data, event.Name == "error" || bytes.HasPrefix(event.Rest, []byte("error:")), attempt); err != nil {
			return err
		}
		if answer.Stopped() {
			break
		}
		if room, fits := f.keepRoom(); !fits {
			return f.yield(room)
		}
	}
	if !answer.Finished() {
		return gone(server, "broke off its answer", io.ErrUnexpectedEOF)
	}
	return f.end()
}

func (f *follower) take(server *models.Server, data []byte, isError bool, attempt broker.Attempt) error {
	if isError || bytes.Contains(data, []byte(`"error"`)) {
		if err := errorInEvent(server, data, isError); err != nil {
			return err
		}
	}
	chunk, err := dialect.ParseChunk(data)
	if err != nil {
		return err
	}
	if chunk.Progress != nil {
		f.noteReading(*chunk.Progress)
		f.noteProgress(*chunk.Progress)
	} else {
		f.meter.see(data, true)
		f.progress.note(0)
	}
	if restated := f.restate(data); !bytes.Equal(restated, data) {
		chunk, _ = dialect.ParseChunk(restated) // only numbers have changed
	}
	answer := f.written.Answer()
	before := answer.Tokens
	events := f.written.Add(chunk)
	f.paused = f.paused && answer.Tokens == before
	if answer.Size() > maxHeld {
		return fault.New(http.StatusBadGateway, "the answer is over the limit of %d MiB", maxHeld>>20).Fix("set max_tokens")
	}
	if len(events) == 0 {
		return nil
	}
	if chunk.Progress == nil { // which is no part of the answer, so that the reading can still be interrupted
		if err := f.commit(attempt); err != nil {
			return err
		}
		f.begin()
	}
	f.progress.note(len(events))
	if f.reply.sendEvents(events) != nil {
		return context.Canceled // the caller has left, or has stopped reading
	}
	return nil
}

// noteReading tells the broker the prompt's true size, and how much of it is still to read.
func (f *follower) noteReading(read dialect.Progress) {
	if f.asked == f.chat {
		f.prompt = read.Total
		f.gateway.sizes.remember(f.size.last, read.Total)
	}
	if f.turn != nil {
		work := f.turn.Work()
		work.Prompt, work.Unread = f.prompt, read.Total-read.Processed
		f.turn.Resize(work)
	}
}

// keepRoom extends the reservation ahead of the answer. If there is no room, it returns what the answer should wait for.
func (f *follower) keepRoom() (room broker.Work, fits bool) {
	answer, limit := f.written.Answer(), cmp.Or(f.limit(), math.MaxInt32)
	if f.turn == nil || answer.Finished() || f.reserved >= min(answer.Tokens+lead, limit) {
		return room, true
	}
	f.reserved = min(answer.Tokens+2*lead, limit)
	if f.turn.Grow(f.reserved) {
		return room, true
	}
	return broker.Work{Prompt: f.prompt, Answer: min(2*f.reserved, limit)}, false
}

// pause prepares a request for the rest of the answer, and reports whether there can be one.
func (f *follower) pause() bool {
	answer := f.written.Answer()
	text, resumable := answer.Pause()
	if !resumable || !f.onLlamaCpp() {
		return false
	}
	rest := f.chat.Continued(text, answer.Tokens)
	if rest != nil {
		f.asked, f.paused = rest, true
	}
	return rest != nil
}

// end sends the last events, or the whole reply.
func (f *follower) end() error {
	last, err := f.written.End()
	if err != nil {
		return err
	}
	if f.turn != nil {
		_ = f.turn.Protect() // the model is done, so an interruption has nothing left to gain
	}
	f.answered, f.paused = true, false
	f.progress.note(len(last))
	if f.chat.Stream {
		_ = f.reply.sendEvents(last)
		f.reply.stopKeepalives()
	} else {
		f.reply.sendWhole(last)
	}
	return nil
}
