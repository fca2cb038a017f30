package conversation

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"gaiad/client"
	"gaiad/internal/clock"
	"gaiad/internal/contract"
	"gaiad/internal/fault"
	"gaiad/internal/modelserver"
	"gaiad/internal/plain"
	"gaiad/internal/remedy"
)

// run follows the events of one query.
type run struct {
	daemon         *client.Client
	user           User
	agent          client.RunningAgent
	id             string
	allowed        []string // tools that need no confirmation
	takesDecisions bool     // the agent can be told what the user decides
	holding        bool     // the text so far is kept back, as it may yet turn out to be reasoning

	text, reasoning strings.Builder
	telling         sync.Mutex // has the events and showQueue take turns with the user
	final           client.RunEvent
	lastStatus      string
	begun           bool // an event has come
	usedTool        bool
	overflowed      bool   // it failed for want of context, and did nothing that a second try would repeat
	heldBack        string // an action that was not allowed
	heldTool        string
	takesAllow      bool   // --allow would let that tool run
	failedTool      string // the last tool to report, if it failed
}

func (r *run) follow(ctx context.Context, query client.Query) error {
	defer r.user.Break()
	defer r.release()
	if r.agent.ID != BuiltIn {
		defer clock.Repeat(ctx, time.Second, r.showQueue)()
	}
	for event, err := range r.daemon.Query(ctx, r.agent.ID, query) {
		if err == nil {
			r.begun = true
			r.telling.Lock()
			err = r.handle(ctx, event)
			r.telling.Unlock()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *run) handle(ctx context.Context, event client.RunEvent) error {
	switch event.Type {
	case "token":
		r.say(event.Delta)
	case "reasoning":
		r.release() // the server tells it from the answer
		r.reasoning.WriteString(event.Delta)
		r.user.Reasoning(event.Delta)
	case "status":
		r.noteStatus(event)
	case "tool_call":
		r.usedTool = true
		r.progress("Using " + event.Tool)
	case "tool_result":
		r.noteResult(event)
	case "needs_confirmation":
		return r.decide(ctx, event)
	case "needs_input":
		return r.respond(ctx, event)
	case "error":
		r.overflowed = (event.Kind == contract.KindOverflow || modelserver.SaysOverflow(event.Detail)) && r.didNothing()
		return errors.New(cmp.Or(event.Detail, "the agent failed, and did not say why"))
	case "final":
		if err := r.daemon.ModelFailure(ctx, r.agent.Agent); err != nil {
			r.overflowed = modelserver.SaysOverflow(err.Error()) && r.didNothing()
			return err
		}
		r.final = event
		r.sayRest(event.Answer)
	}
	return nil
}

func (r *run) didNothing() bool { return !r.usedTool && r.text.Len() == 0 }

func (r *run) say(piece string) {
	r.text.WriteString(piece)
	if !r.holding {
		r.user.Text(piece)
	}
}

func (r *run) release() {
	if r.holding {
		r.holding = false
		r.user.Text(r.text.String())
	}
}

// sayRest passes on what the final answer has beyond the tokens, which may be none of it or all.
func (r *run) sayRest(answer string) {
	streamed := r.text.String()
	if rest, continues := strings.CutPrefix(answer, streamed); continues {
		r.say(rest)
	} else if !strings.Contains(streamed, strings.TrimSpace(answer)) {
		r.user.Break()
		r.say(answer)
	}
}

func (r *run) noteStatus(event client.RunEvent) {
	if event.Phase == contract.PhaseRetract {
		if r.holding {
			r.holding, event.Message = false, ""
			r.user.Reasoning(r.text.String())
		}
		r.reasoning.WriteString(r.text.String())
		r.text.Reset()
		r.user.Break()
	}
	if event.Phase != "reasoning" || r.reasoning.Len() == 0 { // a count of the words that are being shown
		r.progress(event.Message)
	}
}

func (r *run) progress(message string) {
	if message != "" && message != r.lastStatus {
		r.lastStatus = message
		r.user.Note(plain.Line(message))
	}
}

func (r *run) noteResult(event client.RunEvent) {
	var result struct {
		OK     *bool  `json:"ok"`
		Status string `json:"status"`
	}
	_ = json.Unmarshal(event.Data, &result) // a result can be any JSON
	switch {
	case result.OK != nil && *result.OK, result.Status == "ok", result.Status == "success":
		r.failedTool = ""
	case result.OK != nil, result.Status == "error", result.Status == "failed":
		r.failedTool = event.Tool
	}
}

func (r *run) decide(ctx context.Context, event client.RunEvent) error {
	action := plain.Line(cmp.Or(event.Summary, event.Action, "unnamed"))
	if !r.takesDecisions {
		r.heldBack, r.heldTool, r.takesAllow = action, event.Action, r.agent.TakesDecisions(ctx) // the agent declines it by itself
		return nil
	}
	allowed := slices.Contains(r.allowed, event.Action)
	if !allowed && r.user.Present() {
		allowed = r.user.Confirm(ctx, fmt.Sprintf("The agent wants to use %s: %s\nAllow it?", plain.Line(event.Action), action))
	}
	if !allowed {
		r.heldBack, r.heldTool, r.takesAllow = action, event.Action, true
	}
	err := r.daemon.Decide(ctx, r.agent.ID, r.id, event.ConfirmID, allowed)
	if status := client.StatusOf(err); status == http.StatusNotFound || status == http.StatusConflict {
		r.heldBack = action + " (the agent was no longer waiting for the decision)"
		return nil // its last word is still to be read
	}
	return err
}

func (r *run) respond(ctx context.Context, event client.RunEvent) error {
	if !r.user.Present() {
		return fault.Errorf("the agent has a question: %s", plain.Line(event.Question)).Fix("ask at a terminal to answer it")
	}
	value, err := r.user.Respond(ctx, event)
	if err != nil {
		return fmt.Errorf("the agent's question was not answered: %w", err)
	}
	return r.daemon.Respond(ctx, r.agent.ID, r.id, event.RequestID, value)
}

// describe takes the tokens for an answer that the final event lacks, except from the built-in agent, whose run was then cancelled.
func (r *run) describe(answer *Answer) {
	answer.Text = r.final.Answer
	if answer.Text == "" && (r.agent.ID != BuiltIn || r.final.Type == "") {
		answer.Text = r.text.String()
	}
	if strings.TrimSpace(answer.Text) == "" {
		answer.Text = ""
	}
	answer.Model, answer.Reasoning = cmp.Or(r.final.Model, answer.Model), r.reasoning.String()
	answer.Cut, answer.Usage = r.final.FinishReason == modelserver.FinishLength, r.final.Usage
}

// outcome is what went wrong in a run that reached its final event.
func (r *run) outcome() error {
	switch {
	case r.heldBack != "" && r.takesAllow && !r.user.Present():
		return fault.Errorf("%w: %s", client.ErrHeldBack, r.heldBack).
			Fix("add --allow %s, or ask at a terminal to confirm it", remedy.Quote(plain.Line(r.heldTool)))
	case r.heldBack != "" && r.takesDecisions:
		return fmt.Errorf("%w: %s", client.ErrHeldBack, r.heldBack)
	case r.heldBack != "":
		return fmt.Errorf("%w: %s; %w", client.ErrHeldBack, r.heldBack, client.NoDecisions(r.agent.ID))
	case r.failedTool != "":
		return fault.Errorf("the agent's tool %s failed", r.failedTool).Fix("see `gaiad logs --agent %s`", r.agent.ID)
	}
	return nil
}
