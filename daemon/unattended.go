package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/remedy"
	"gaiad/sidecars"
)

// askUnattended runs a query that nobody watches, and returns its final event. Of the tools that need a confirmation,
// it allows those named. If the agent wants another, the error is client.ErrHeldBack, and comes with the final event.
// It calls acts whenever the agent does more than wait.
func askUnattended(
	ctx context.Context, self *client.Client, agents *sidecars.Supervisor, agent client.RunningAgent, query client.Query,
	allowed []string, acts func(),
) (final client.RunEvent, heldBack error) {
	query.RunID = uuid.NewString()
	decides := len(allowed) > 0 && agent.TakesDecisions(ctx)
	if agent.Speaks("2.6") {
		query.CanAnswerQuestions = &decides
	}
	if decides {
		query.SessionID = "gaiad-" + query.RunID // an agent waits for a decision only within a session
	}
	for event, err := range self.Query(ctx, agent.ID, query) {
		if err != nil {
			return final, cmp.Or(context.Cause(ctx), err)
		}
		if event.Type != "status" && event.Type != "error" {
			acts()
		}
		switch event.Type {
		case "error":
			return final, errors.New(cmp.Or(event.Detail, "the agent failed, and did not say why"))
		case "needs_input":
			return final, fault.Errorf("the agent asked a question, which nobody is there to answer").Fix("make the prompt more exact")
		case "needs_confirmation":
			allow := decides && slices.Contains(allowed, event.Action)
			if !allow {
				heldBack = explainHeldBack(ctx, agent, event.Action)
			}
			if !decides {
				continue
			}
			if err := self.Decide(ctx, agent.ID, query.RunID, event.ConfirmID, allow); err != nil {
				return final, fmt.Errorf("the agent did not take the decision on %.64q: %w", event.Action, err)
			}
		case "final":
			final = event
		}
	}
	return final, cmp.Or(agents.List().ModelFailure(agent.Agent), heldBack)
}

func explainHeldBack(ctx context.Context, agent client.RunningAgent, tool string) error {
	if !agent.TakesDecisions(ctx) {
		return fmt.Errorf("%w: %.64q; %w", client.ErrHeldBack, tool, client.NoDecisions(agent.ID))
	}
	return fault.Errorf("%w: %.64q", client.ErrHeldBack, tool).Fix("to let it, add the schedule again with --allow %.64s", remedy.Quote(tool))
}
