package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"gaiad/client"
	"gaiad/custody"
)

// followInSession sends a kept conversation as the run's context, and adds the exchange to it once
// there is an answer. The agent's own sessions play no part, so any agent can take the next turn.
func (r *askedRun) followInSession(ctx context.Context, name string, query client.Query) error {
	if len(query.Query) > custody.MaxItem {
		return fmt.Errorf("a question in a session is limited to %d MiB; send less, or leave out --session", custody.MaxItem>>20)
	}
	earlier, err := r.daemon.Conversation(ctx, name)
	if err != nil {
		return err
	}
	query.Context = earlier.Messages
	if earlier.Partial {
		r.note("The session is long, so the agent is given only its last %d messages.", len(earlier.Messages))
	}
	outcome := r.follow(ctx, query)
	if r.final == nil {
		return outcome
	}
	err = r.daemon.AddToConversation(ctx, name,
		client.Message{Role: "user", Content: query.Query},
		client.Message{Role: "assistant", Content: cmp.Or(r.final.Answer, r.printed.String())})
	if err != nil {
		return exitError{exitFailure, errors.Join(outcome, fmt.Errorf("the answer was not kept in the session: %w", err))}
	}
	return outcome
}
