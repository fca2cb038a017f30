package gateway

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"gaiad/broker"
	"gaiad/client"
	"gaiad/daemon/cache"
	"gaiad/daemon/gateway/dialect"
	"gaiad/daemon/models"
)

const (
	// longPrompt is the fewest bytes for which a model is loaded ahead of its request, so that a saved prompt can be restored.
	longPrompt = 1 << 10
	// readingNews is how often a caller that watches is told how far its prompt has been read.
	readingNews = 2 * time.Second
)

// seating is one attempt's place in a llama-server.
type seating struct {
	*cache.Visit
	outcome cache.Outcome
	toldAt  time.Time
}

// takeSeat has the cache find and prepare a seat. leave is told how the attempt ended.
func (x *exchange) takeSeat(ctx context.Context, server *models.Server, attempt broker.Attempt, follows bool) (leave func(error)) {
	x.seating = nil
	if x.remote == nil && x.recipe != cloudRecipe && x.target.purpose != counting &&
		(x.recipe != "llamacpp" || x.target.purpose != generation) {
		x.gateway.Models.MakeWay(ctx, x.model)
	}
	if x.target.purpose != generation || !x.onLlamaCpp() {
		return func(error) {}
	}
	if x.recipe != "" {
		x.gateway.Models.Attach(ctx, server, x.model, x.upload.size >= longPrompt)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(x.waiting, cancel)()
	defer attempt.OnInterrupt(cancel)()
	seat := &seating{toldAt: time.Now()}
	x.seating = seat
	seat.Visit = x.gateway.Models.Cache.Begin(ctx, x.cacheRequest())
	if !seat.Managed && x.chat != nil {
		if attempt.Seat > 0 && x.chat.Options["id_slot"] == nil {
			seat.Seat = &attempt.Seat
		}
		// The rest of an answer may begin with exactly what a seat holds, at which a hybrid model aborts some servers.
		seat.Afresh = x.follower != nil && x.follower.paused
	}
	return func(err error) {
		if follows && x.follower != nil {
			answer := x.follower.written.Answer()
			seat.outcome.Answer, seat.outcome.Finished = answer.Tokens, err == nil && !answer.Stopped()
		} else {
			read, reused := x.meter.read(), x.meter.figure("cache_n")
			seat.outcome = cache.Outcome{Prompt: int(read.prompt), Reused: int(reused), Answer: int(read.answer), Finished: err == nil}
		}
		seat.End(seat.outcome)
	}
}

func (x *exchange) cacheRequest() cache.Request {
	caller := x.caller
	request := cache.Request{
		Model: x.modelName(), Owner: cmp.Or(caller.Owner, caller.Run, caller.Holder), Native: caller.Native, Tokens: x.size.tokens,
		Background: caller.Priority != client.Interactive, Saving: caller.Saving,
		OnRead: func(done, total int) { x.showReading(client.Reading{Total: total, Done: done}) },
	}
	if x.chat != nil {
		request.Body = x.chat.Body(dialect.Sending{LlamaCpp: true})
	} else if x.upload.size <= maxHeld {
		request.Body, _ = x.upload.whole() // without it, it gets no seat of its own
	}
	return request
}

// seatFields are what the request must say to get its seat, and nothing of another caller's.
func (x *exchange) seatFields(follows bool) dialect.Fields {
	fields, seat := dialect.Fields{}, x.seating
	if seat == nil {
		return fields
	}
	if seat.Seat != nil {
		fields["id_slot"] = strconv.AppendInt(nil, int64(*seat.Seat), 10)
	}
	if seat.Afresh || (x.hidesReuse() && !follows) { // only an answer that is followed can be restated
		fields["cache_prompt"] = jsontext.Value("false")
	}
	return fields
}

// seated is chat with seatFields.
func (x *exchange) seated(chat *dialect.Request, follows bool) *dialect.Request {
	seated := *chat
	seated.Options = maps.Clone(chat.Options)
	maps.Copy(seated.Options, x.seatFields(follows))
	return &seated
}

// seatUpload is seated for a request that is sent as it came.
func (x *exchange) seatUpload() error {
	if x.chat != nil || x.upload.scanned == nil {
		return nil
	}
	for name, value := range x.seatFields(false) {
		if err := x.upload.set(name, string(value)); err != nil {
			return err
		}
	}
	return nil
}

func (x *exchange) hidesReuse() bool { return x.seating.Shared && !x.caller.Native }

var (
	// An answer's text cannot pass for these fields, as its quotes are escaped.
	reuseFigure  = regexp.MustCompile(`"(cache|cache_n|cached_tokens|prompt_n)":\d+`)
	promptTiming = regexp.MustCompile(`"(processed|time_ms|prompt_n|prompt_ms|prompt_per_token_ms|prompt_per_second)":[-+.e\d]+`)
)

// restate corrects what a chunk says was reused. What the cache read for this request was not, and another caller's prompt is not told.
func (x *exchange) restate(chunk []byte) []byte {
	seat := x.seating
	if seat == nil || (seat.Early == 0 && !x.hidesReuse()) || !bytes.Contains(chunk, []byte(`"cache`)) {
		return chunk
	}
	change := func(pattern *regexp.Regexp, to func(name string, figure int) int) {
		chunk = pattern.ReplaceAllFunc(chunk, func(field []byte) []byte {
			name, value, _ := bytes.Cut(field, []byte(":"))
			figure, _ := strconv.Atoi(string(value))
			return fmt.Appendf(nil, "%s:%d", name, to(string(name), figure))
		})
	}
	change(reuseFigure, func(name string, figure int) int {
		if name == `"prompt_n"` {
			return figure + min(seat.Early, seat.outcome.Reused)
		}
		if x.hidesReuse() {
			return 0
		}
		return max(figure-seat.Early, 0)
	})
	if x.hidesReuse() {
		change(promptTiming, func(name string, _ int) int {
			if name == `"prompt_n"` {
				return seat.outcome.Prompt
			}
			return 0
		})
	}
	return chunk
}

// noteProgress takes in what the server says of its reading, before that is restated.
func (x *exchange) noteProgress(read dialect.Progress) {
	if seat := x.seating; seat != nil {
		seat.outcome.Prompt, seat.outcome.Reused, seat.outcome.Unread = read.Total, read.Cached, read.Total-read.Processed
		x.showReading(client.Reading{Total: read.Total, Reused: max(read.Cached-seat.Early, 0), Done: read.Processed})
	}
}

func (x *exchange) showReading(read client.Reading) {
	x.progress.reading.Store(&read)
	if x.caller.Watches && read.Done < read.Total && time.Since(x.seating.toldAt) >= readingNews {
		x.seating.toldAt = time.Now()
		x.reply.sendWait(client.Progress{Stage: client.ReadingPrompt, Model: x.model, Reading: &read})
	}
}
