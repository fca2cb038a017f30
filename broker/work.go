package broker

import (
	"context"
	"errors"
)

// Work describes a request that may run beside others.
type Work struct {
	Prompt        int  // tokens, at most
	Answer        int  // tokens, at most, or NoLimit
	Alone         bool // its needs are not known, so it takes the whole context
	Interruptible bool // if it is background work, it may be stopped and run again
}

// NoLimit is the length of an answer that only the model ends.
const NoLimit = -1

// PromptTokens bounds the tokens in a request of so many bytes. No token is shorter than a byte,
// and the rest is for the model's template.
func PromptTokens(size int) int { return size + 32 }

// Attempt is one run of a request.
type Attempt struct {
	// Interrupted ends when the attempt is to give up the model. It is nil if that cannot happen.
	Interrupted context.Context
	// Commit is called before any of the answer is passed on, and rules out another attempt.
	// It returns ErrInterrupted if it comes too late.
	Commit func() error
	// Seat is the one of llama-server to ask for, or 0 to let it choose.
	Seat int
}

// OnInterrupt calls hangUp if the attempt is interrupted before stop is called.
func (a Attempt) OnInterrupt(hangUp func()) (stop func() bool) {
	if a.Interrupted == nil {
		return func() bool { return true }
	}
	return context.AfterFunc(a.Interrupted, hangUp)
}

// ErrInterrupted ends an attempt that gave up the model.
var ErrInterrupted = errors.New("the answer was interrupted for an interactive request")

// ServerError marks a 500 from the model server. That is all that tells of a full shared context.
type ServerError struct{ Cause error }

func (e ServerError) Error() string { return e.Cause.Error() }

func (e ServerError) Unwrap() error { return e.Cause }
