package daemon

import (
	"cmp"
	"context"
	"errors"

	"gaiad/client"
	"gaiad/internal/contract"
	"gaiad/internal/fault"
)

// askUnattended runs a query that nobody watches, and returns its final event. The agent declines
// whatever needs a confirmation, since the query has no session, and declined is told of each.
func askUnattended(ctx context.Context, self *client.Client, agent client.RunningAgent, query client.Query, declined func(action string)) (final client.RunEvent, err error) {
	if agent.APIVersion != nil && contract.Speaks(agent.ID, *agent.APIVersion, "2.6") {
		query.CanAnswerQuestions = new(false)
	}
	for event, err := range self.Query(ctx, agent.ID, query) {
		switch {
		case err != nil:
			return final, cmp.Or(context.Cause(ctx), err)
		case event.Type == "error":
			return final, errors.New(cmp.Or(event.Detail, "the agent failed, and did not say why"))
		case event.Type == "needs_input":
			return final, fault.Errorf("the agent asked a question, which nobody is there to answer").Fix("make the prompt more exact")
		case event.Type == "needs_confirmation":
			declined(event.Action)
		case event.Type == "final":
			final = event
		}
	}
	return final, nil
}
