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
	decides := (c.user.Present() || len(c.options.Allow) > 0) && agent.TakesDecisions(ctx)
	if len(c.options.Allow) > 0 && !decides {
		return &run{}, fmt.Errorf("--allow cannot work: %w", client.NoDecisions(agent.ID))
	}
	for history := c.history; ; {
		r := &run{daemon: c.daemon, user: c.user, agent: agent, id: uuid.NewString(), takesDecisions: decides, allowed: c.options.Allow}
		r.holding = c.options.OnlyAnswer && agent.ID == BuiltIn // no other agent takes text back
		query := c.query(agent, r, history, question)
		query.SessionID = c.sessionFor(ctx, r, history)
		err := c.followWhenFree(ctx, r, query)
		if err == nil {
			c.history = history
		}
		if !r.overflowed || len(history) == 0 {
			return r, err
		}
		shorter := newerHalf(history)
		c.user.Note(fmt.Sprintf("The conversation is longer than the model's context, so its oldest %d messages are left out.",
			len(c.history)-len(shorter)))
		history = shorter
	}
}

// query has only the fields that the agent's version of the contract allows.
func (c *Conversation) query(agent client.RunningAgent, r *run, history []client.Message, question string) client.Query {
	query := client.Query{Query: question, RunID: r.id, Context: history, Model: c.options.Model, Images: c.options.Images}
	query.Style = c.options.Style
	query.Client = fmt.Sprintf("%s (pid %d)", c.options.Name, os.Getpid())
	if c.options.System != "" {
		query.Context = slices.Concat([]client.Message{{Role: "system", Content: c.options.System}}, history)
	}
	if agent.Speaks("2.6") {
		query.CanAnswerQuestions = new(c.user.Present() || r.takesDecisions) // if false, the agent waits for no decision either
	}
	if agent.Speaks("2.20") {
		query.Surface = "cli"
	}
	query.Reasoning = agent.ID == BuiltIn || agent.Speaks("2.22")
	if agent.Speaks("2.24") {
		query.WorkingDirectory, _ = os.Getwd()
	}
	return query
}
