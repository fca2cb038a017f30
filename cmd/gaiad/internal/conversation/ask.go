package conversation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/google/uuid"

	"gaiad/client"
	"gaiad/internal/contract"
)

// Answer is the outcome of a turn.
type Answer struct {
	Agent     string          `json:"agent"`
	Model     string          `json:"model,omitempty"`
	Text      string          `json:"answer"`
	Reasoning string          `json:"reasoning,omitempty"`
	Cut       bool            `json:"cut"`                        // the model reached its length limit
	Dropped   int             `json:"dropped_messages,omitempty"` // the oldest, to fit the context
	Usage     client.RunUsage `json:"usage"`
}

// ErrHeldBack means that the agent answered, but was not allowed an action.
var ErrHeldBack = errors.New("an action was held back")

// Ask takes one turn. With an error, the answer is what came before it.
func (c *Conversation) Ask(ctx context.Context, question string) (Answer, error) {
	began, answer := time.Now(), Answer{Agent: c.options.Agent, Model: c.options.Model}
	if err := c.checkSize(question); err != nil {
		return answer, err
	}
	agent, err := c.readyAgent(ctx)
	if err != nil {
		return answer, err
	}
	before := len(c.history)
	last, err := c.askUntilItFits(ctx, agent, question)
	answer.Dropped = before - len(c.history)
	last.describe(&answer)
	answer.Usage.ElapsedSeconds = time.Since(began).Seconds()
	if err != nil {
		c.agentSession = "" // the agent may still be winding that turn down
		return answer, errors.Join(err, c.noServer)
	}
	c.noServer = nil
	if answer.Cut {
		c.user.Note("The answer was cut at the model's length limit.")
	}
	if answer.Text == "" {
		return answer, cmp.Or(last.outcome(), fmt.Errorf("%s gave no answer; its run may have been cancelled", agent.ID))
	}
	if err := c.remember(ctx, question, answer.Text); err != nil {
		return answer, err
	}
	return answer, last.outcome()
}

// askUntilItFits drops old turns for good only if that gets an answer.
func (c *Conversation) askUntilItFits(ctx context.Context, agent client.RunningAgent, question string) (*run, error) {
	decisions := c.user.Present() && speaks(agent, "2.14") && servesDecisions(ctx, agent)
	for history := c.history; ; {
		r := &run{daemon: c.daemon, user: c.user, agent: agent.ID, id: uuid.NewString(), takesDecisions: decisions}
		err := r.follow(ctx, c.query(agent, r, history, question))
		if err == nil {
			c.history = history
		}
		if !r.overflowed || len(history) == 0 {
			return r, err
		}
		shorter := newerHalf(history)
		c.user.Note(fmt.Sprintf("The conversation is longer than the model's context, so its oldest %d messages are left out.", len(c.history)-len(shorter)))
		history, c.agentSession = shorter, ""
	}
}

// query has only the fields that the agent's version of the contract allows.
func (c *Conversation) query(agent client.RunningAgent, r *run, history []client.Message, question string) client.Query {
	query := client.Query{Query: question, RunID: r.id, Context: history, Model: c.options.Model, Images: c.options.Images}
	query.Client = fmt.Sprintf("%s (pid %d)", c.options.Name, os.Getpid())
	if c.options.System != "" {
		query.Context = slices.Concat([]client.Message{{Role: "system", Content: c.options.System}}, history)
	}
	if speaks(agent, "2.6") {
		query.CanAnswerQuestions = new(c.user.Present())
	}
	if r.takesDecisions {
		query.SessionID = c.agentSessionID() // an agent waits for a decision only within a session
	}
	if speaks(agent, "2.20") {
		query.Surface = "cli"
	}
	query.Reasoning = agent.ID == BuiltIn || speaks(agent, "2.22")
	if speaks(agent, "2.24") {
		query.WorkingDirectory, _ = os.Getwd()
	}
	return query
}

func speaks(agent client.RunningAgent, since string) bool {
	return agent.APIVersion != nil && contract.Speaks(agent.ID, *agent.APIVersion, since)
}

// servesDecisions asks the agent itself, as its version number may mean something else to it.
func servesDecisions(ctx context.Context, agent client.RunningAgent) bool {
	if agent.BaseURL == nil {
		return false
	}
	served, _ := contract.ServesRunRoute(ctx, *agent.BaseURL, agent.Token, agent.ID, "tool_decision")
	return served // an agent that cannot be reached fails the query, with the reason
}
