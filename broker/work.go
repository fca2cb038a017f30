package broker

import (
	"context"
	"errors"
)

// Work describes a request that may run beside others. Its sizes are in tokens.
type Work struct {
	Prompt        int
	Unread        int  // the part of the prompt that the server may have yet to read
	Answer        int  // what is reserved for it
	Alone         bool // its needs are not known, so it takes the whole context
	Interruptible bool // if it is background work, it may be stopped and run again
}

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

// Yield ends an attempt that needs more room than it has. The request runs again once Work fits.
type Yield struct{ Work Work }

func (Yield) Error() string { return "the answer needs more of the context than others leave it" }
