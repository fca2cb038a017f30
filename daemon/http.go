package daemon

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"

	"github.com/gin-gonic/gin"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/jsonbody"
)

// clientAsked is the reason, in the journal, for what a request has brought about.
const clientAsked = "a client asked for that"

// reply turns a function into a handler that answers 200 with its result, or with its error's envelope.
func reply[T any](handle func(*gin.Context) (T, error)) gin.HandlerFunc {
	return replyWith(http.StatusOK, handle)
}

func replyWith[T any](status int, handle func(*gin.Context) (T, error)) gin.HandlerFunc {
	return stream(func(c *gin.Context) error {
		result, err := handle(c)
		if err == nil {
			c.PureJSON(status, result)
		}
		return err
	})
}

// withBody makes a handler of an operation that takes the request's body. Each check may tidy that, or refuse it.
func withBody[Request, T any](act func(context.Context, Request) (T, error), checks ...func(*Request) error) func(*gin.Context) (T, error) {
	return taking(decode, func(c *gin.Context, request Request) (none T, err error) {
		for _, check := range checks {
			if err := check(&request); err != nil {
				return none, err
			}
		}
		return act(c.Request.Context(), request)
	})
}

// taking gives a handler what read makes of the request's body.
func taking[Body, T any](read func(*gin.Context) (Body, error), handle func(*gin.Context, Body) (T, error)) func(*gin.Context) (T, error) {
	return func(c *gin.Context) (none T, err error) {
		body, err := read(c)
		if err != nil {
			return none, err
		}
		return handle(c, body)
	}
}

// withParam makes a handler of an operation that takes one parameter of the path.
func withParam[T any](name string, act func(string) (T, error)) func(*gin.Context) (T, error) {
	return func(c *gin.Context) (T, error) { return act(param(c, name)) }
}

// withContext makes a handler of an operation that takes nothing from the request.
func withContext[T any](act func(context.Context) (T, error)) func(*gin.Context) (T, error) {
	return func(c *gin.Context) (T, error) { return act(c.Request.Context()) }
}

// withNothing makes a handler of an operation that needs no context either.
func withNothing[T any](act func() (T, error)) func(*gin.Context) (T, error) {
	return func(*gin.Context) (T, error) { return act() }
}

// show is the handler for a view that cannot fail.
func show[T any](view func() T) gin.HandlerFunc {
	return func(c *gin.Context) { c.PureJSON(http.StatusOK, view()) }
}

// stream is reply for a handler that writes its own body. An error after the first byte cuts the
// connection, so that the client cannot take a part for the whole.
func stream(handle func(*gin.Context) error) gin.HandlerFunc {
	return func(c *gin.Context) {
		err := handle(c)
		if err != nil && c.Writer.Written() {
			panic(http.ErrAbortHandler)
		}
		if err != nil {
			fault.Write(c.Writer, withCause(c, err))
		}
	}
}

// withProgress is the handler for work that can take minutes. It answers with a line for each step, and hanging up stops the work.
func withProgress[T any](
	check func(*T) error, work func(context.Context, T, func(client.Progress)) (client.Progress, error),
) gin.HandlerFunc {
	return stream(func(c *gin.Context) error {
		request, err := decode[T](c)
		if err := cmp.Or(err, check(&request)); err != nil {
			return err
		}
		last, err := work(c.Request.Context(), request, func(now client.Progress) { _ = sendLine(c, now) }) // a failure ends the context
		err = withCause(c, err)
		if err != nil && !c.Writer.Written() {
			return err
		}
		if err != nil {
			last = client.Progress{Stage: client.Failed, Detail: err.Error(), Status: fault.Status(err), Kind: client.KindOf(err)}
		}
		_ = sendLine(c, last)
		return nil
	})
}

// withCause tells a caller that the daemon is stopping, where a part said only that its context had ended.
func withCause(c *gin.Context, err error) error {
	if errors.Is(err, context.Canceled) {
		return cmp.Or(context.Cause(c.Request.Context()), err)
	}
	return err
}

// decode reads a control request's JSON body. An absent one counts as {}.
func decode[T any](c *gin.Context) (value T, err error) {
	body, err := jsonbody.Read(c.Writer, c.Request, jsonbody.MaxSize)
	if err != nil {
		return value, err
	}
	return jsonbody.Parse[T](body)
}

// decodeLeniently is decode for the routes on which GAIA takes anything but an object as {}.
func decodeLeniently[T any](c *gin.Context) (value T, err error) {
	body, err := jsonbody.Read(c.Writer, c.Request, jsonbody.MaxSize)
	if err != nil || !jsonbody.IsObject(body) {
		return value, err
	}
	return jsonbody.Parse[T](body)
}

// param returns a path parameter, decoded. It can hold anything, slashes and dots included.
func param(c *gin.Context, name string) string {
	value, _ := url.PathUnescape(c.Param(name)) // net/http has refused bad escapes
	return value
}

// connection returns the writer beneath gin's, whose Flush hides errors.
func connection(c *gin.Context) *http.ResponseController {
	c.Writer.WriteHeaderNow()
	return http.NewResponseController(c.Writer.(interface{ Unwrap() http.ResponseWriter }).Unwrap())
}
