// Package slot is what the broker and its users say to each other about sharing the model server:
// what the server can run at once, what a request needs of it, and how a request is run again.
package slot

import (
	"context"
	"errors"

	"gaiad/client"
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

// Claim is a request of one of the port's keys.
type Claim struct {
	Key      string
	Model    string
	Priority client.Priority
	Work     Work
}

// KeyHolder is the name under which a key holds the slot. No agent has such a name, so an agent's exit takes nothing from a key.
func KeyHolder(key string) string { return "openai:" + key }

// Turn is a place in the slot that has been granted.
type Turn interface {
	// Do calls attempt. If that was interrupted, or failed beside other work before it committed,
	// Do waits for the slot again and repeats it. ctx bounds those waits.
	Do(ctx context.Context, attempt func(Attempt) error) error
	// Protect rules out an interruption of this attempt. It returns ErrInterrupted if it comes too late.
	Protect() error
	// Server is the latest survey.
	Server() Survey
	// Release may be called twice.
	Release()
}

// Attempt is one run of a request.
type Attempt struct {
	// Interrupted ends when the attempt is to give up the model. It is nil if that cannot happen.
	Interrupted context.Context
	// Commit is called before any of the answer is passed on, and rules out another attempt.
	// It returns ErrInterrupted if it comes too late.
	Commit func() error
	// ServerSlot is the slot of llama-server to ask for, or 0 to let it choose.
	ServerSlot int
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

// Exclusive is a turn that nothing shares or interrupts. The function releases it.
type Exclusive func()

// Do calls attempt once.
func (Exclusive) Do(_ context.Context, attempt func(Attempt) error) error {
	return attempt(Attempt{Commit: func() error { return nil }})
}

// Protect has nothing to rule out.
func (Exclusive) Protect() error { return nil }

// Server knows nothing.
func (Exclusive) Server() Survey { return Survey{} }

// Release ends the turn.
func (release Exclusive) Release() { release() }
