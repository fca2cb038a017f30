package client

import (
	"context"
	"errors"
	"fmt"

	"gaiad/internal/contract"
	"gaiad/internal/fault"
)

// ModelCalls is how an agent's requests to the model have gone, if they pass through the daemon.
type ModelCalls struct {
	Last     ModelCall `json:"last"`
	LastStep ModelCall `json:"last_step"` // the last that was a step of a turn, and not side work such as extracting memories
}

// ModelCall is the outcome of one request.
type ModelCall struct {
	Number int    `json:"number"` // counted from the agent's start
	Error  string `json:"error,omitempty"`
}

// ModelFailure returns why the agent's last call to the model failed, if it has made one since it was as before.
// GAIA's agents end such a turn with an apology, in an ordinary final event.
func (c *Client) ModelFailure(ctx context.Context, before Agent) error {
	if !before.ModelProxy {
		return nil
	}
	list, _ := c.Agents(ctx) // if the daemon has gone, the answer stands
	return list.ModelFailure(before)
}

// ModelFailure is the client's, for a list that has been read after the turn.
func (list Agents) ModelFailure(before Agent) error {
	for _, agent := range list.Agents {
		last := agent.ModelCalls.LastStep
		if last.Number <= before.ModelCalls.Last.Number {
			last = agent.ModelCalls.Last
		}
		if agent.ID == before.ID && last.Number > before.ModelCalls.Last.Number && last.Error != "" {
			return fmt.Errorf("the agent's call to the model failed: %s", last.Error)
		}
	}
	return nil
}

// Speaks reports whether a running agent claims what the agents' contract added in a version.
func (a Agent) Speaks(since string) bool {
	return a.APIVersion != nil && contract.Speaks(a.ID, *a.APIVersion, since)
}

// TakesDecisions reports whether the agent waits for Decide. It asks the agent, whose version number may mean something else to it.
func (a RunningAgent) TakesDecisions(ctx context.Context) bool {
	if !a.Speaks("2.14") || a.BaseURL == nil {
		return false
	}
	served, _ := contract.ServesRunRoute(ctx, *a.BaseURL, a.Token, a.ID, "tool_decision")
	return served // an agent that cannot be reached fails the query, with the reason
}

// ErrHeldBack means that the agent answered, but was not allowed an action.
var ErrHeldBack = errors.New("an action was held back")

// NoDecisions is the error of an agent that declines by itself whatever needs a confirmation.
func NoDecisions(agent string) error {
	fix := "take that action yourself"
	if agent == "gaia" {
		fix = "ask in GAIA's terminal UI, which can confirm it, or look for a newer flagship with `gaiad hub list`"
	}
	return fault.Errorf("this version of the agent %s cannot take a decision through gaiad", agent).Fix("%s", fix)
}
