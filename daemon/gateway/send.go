package gateway

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"gaiad/broker"
	"gaiad/client"
	"gaiad/daemon/gateway/dialect"
	"gaiad/daemon/models"
)

// ask sends the request and passes the answer on. Lemonade finishes a load or a plain answer whether or
// not anyone still listens, so a holder of the slot waits for its reply even if the caller has left.
// A stream that has begun does stop when we hang up.
func (x *exchange) ask(server *models.Server, attempt broker.Attempt) (err error) {
	follows := x.follows()
	if x.turn != nil && !follows && !x.upload.stream {
		if err := x.turn.Protect(); err != nil {
			return err
		}
	}
	limited, cancel := context.WithTimeoutCause(x.life, AnswerLimit, errTooSlow)
	defer cancel()
	ctx, giveUp := context.WithCancelCause(limited)
	defer x.watch(server, giveUp)()
	turn, queue := x.turn, x.broker // hangUpEarly may still run after the exchange has moved on
	hangUpEarly := func() {
		if turn != nil && !queue.Server().Cancels() {
			queue.AwaitSurvey(ctx, AnswerLimit) // a person's request is sent before the kind of server is known
		}
		if turn == nil || queue.Server().Cancels() {
			cancel()
		}
	}
	defer context.AfterFunc(x.request.Context(), hangUpEarly)()
	defer attempt.OnInterrupt(hangUpEarly)()

	leave := x.takeSeat(ctx, server, attempt, follows)
	defer func() { leave(err) }()
	if attempt.Interrupted != nil && attempt.Interrupted.Err() != nil {
		return broker.ErrInterrupted
	}
	if err := cmp.Or(context.Cause(x.waiting), x.seatUpload()); err != nil {
		return err
	}
	request := x.outgoing(ctx, server, follows)
	response, err := server.RoundTrip(request)
	if err != nil {
		return cmp.Or(context.Cause(ctx), gone(server, "did not answer", err))
	}
	defer response.Body.Close()
	defer context.AfterFunc(x.request.Context(), cancel)()
	defer attempt.OnInterrupt(cancel)()
	if x.caller.Ended != nil && x.target.purpose == generation {
		server.WatchOutcome(response, func(failure error) { x.caller.Ended(x.isStep(), failure) })
	}
	switch {
	case response.StatusCode >= http.StatusMultipleChoices:
		return errorInReply(server, request, response)
	case x.convert != nil:
		err = x.passConverted(server, response, x.convert)
	case x.remote != nil && x.path == embeddingsPath:
		err = x.passConverted(server, response, func(reply []byte) ([]byte, error) { return dialect.Rename(reply, x.modelName()), nil })
	case follows:
		err = x.follower.follow(server, response, attempt)
	default:
		err = x.passOn(server, response, attempt)
	}
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

func (x *exchange) outgoing(ctx context.Context, server *models.Server, follows bool) *http.Request {
	out := requestTo(ctx, server, http.MethodPost, x.path)
	out.Header["Content-Type"] = []string{x.upload.contentType}
	out.Header["Via"] = slices.Clone(x.request.Header["Via"])
	if server.External { // it may be a gaiad
		out.Header.Set(client.PriorityHeader, string(x.caller.Priority))
	}
	out.Body, out.ContentLength = io.NopCloser(x.upload.reader()), x.upload.size
	if chat := x.chat; chat != nil {
		if follows {
			x.startFollowing()
			chat = x.follower.asked
		}
		chat = x.seated(chat, follows)
		body := chat.Body(dialect.Sending{Stream: follows, LlamaCpp: x.onLlamaCpp(), Cloud: x.recipe == cloudRecipe})
		out.Body, out.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	}
	return out
}

// requestTo carries none of a caller's headers: not its key, and not an Origin, which Lemonade would refuse.
func requestTo(ctx context.Context, server *models.Server, method, path string) *http.Request {
	return (&http.Request{Method: method, URL: addressOf(server, path), Header: http.Header{}}).WithContext(ctx)
}

// watch calls giveUp if the server is lost while the request waits for it.
func (x *exchange) watch(server *models.Server, giveUp func(error)) (stop func()) {
	if x.remote != nil {
		return x.remote.Watch(x.fallsBack.Load, x.progress.silence, giveUp)
	}
	return x.gateway.Models.Watch(server, x.recipe != "", giveUp)
}

// addressOf is where the server has one of our routes.
func addressOf(server *models.Server, path string) *url.URL {
	address, _ := url.Parse(server.BaseURL) // the settings have checked it
	if root, isLemonade := strings.CutSuffix(strings.TrimSuffix(address.Path, apiPrefix), "/api"); isLlamaCpps(path) && !isLemonade {
		address.Path = root
	}
	address.Path += strings.TrimPrefix(path, apiPrefix)
	return address
}
